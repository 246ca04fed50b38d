/*
 * Works a PLL through the four registers that every Intel card has for it. Two are a counter that
 * measures the clocks, and two carry commands to the PLL's own, byte-wide registers. The order of
 * the steps and their pauses are OPAE's.
 */
#include "pll.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/sysfs.h>

#include <errno.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

#define BIT(number) (UINT64_C(1) << (number))

/* In the command and the status: */
#define ADDRESS_SHIFT 32
#define SEQUENCE_SHIFT 48 /* the status echoes it once a command is done */
#define SEQUENCE_MASK (UINT64_C(3) << SEQUENCE_SHIFT)
#define WRITE BIT(44)
#define OUT_OF_RESET BIT(52)
#define MANAGEMENT_RESET BIT(56)
#define PLL_RESET BIT(57)
#define LOCKED BIT(60)
#define CALIBRATING BIT(61)

/* In the counter's: */
#define COUNT_HIGH_CLOCK BIT(32)
#define COUNT_MASK (BIT(17) - 1)
#define VERSION_SHIFT 60

enum {
    KHZ_PER_COUNT = 10,
    COUNTING_MS = 10,
    SETTLING_MS = 1,
    PATIENCE_MS = 1000,

    FPLL_VERSION = 3,
    FPLL_ID = 0x200,
    FPLL_WITH_BOTH_REFERENCES = 5,
    FPLL_WITH_100_MHZ = 6,
};

/* Each one's place among a mapped feature's words, after its header. */
enum pll_register {
    COMMAND = 1,
    COUNTER_COMMAND,
    STATUS,
    COUNTER
};

static const char *const register_files[] = {
    [COMMAND] = "userclk_freqcmd",
    [COUNTER_COMMAND] = "userclk_freqcntrcmd",
    [STATUS] = "userclk_freqsts",
    [COUNTER] = "userclk_freqcntrsts",
};

/* After its first failure, nothing more is read or written. So a procedure checks only at its end.
 */
struct session {
    const struct pll *pll;
    struct error *err;
    int result;
};

static void pause_for(int ms)
{
    struct timespec left = { .tv_nsec = ms * 1000000L };

    TEMP_FAILURE_RETRY(nanosleep(&left, &left));
}

static uint64_t get(struct session *session, enum pll_register which)
{
    const struct pll *pll = session->pll;
    uint64_t bits = 0;

    if (session->result < 0)
        return 0;
    if (pll->map)
        bits = pll->map[which];
    else if (sysfs_read_bits(pll->port->sysfs_path, register_files[which], &bits) < 0)
        session->result = error_set_errno(session->err, "read %s", register_files[which]);
    if (bits == UINT64_MAX)
        session->result = error_set(session->err, "the card does not answer");
    return bits;
}

static void put(struct session *session, enum pll_register which, uint64_t bits)
{
    const struct pll *pll = session->pll;

    if (session->result < 0)
        return;
    if (pll->map) {
        pll->map[which] = bits;
        return;
    }

    AUTO_FREE char *text = xasprintf("0x%" PRIx64 "\n", bits);

    if (sysfs_write(pll->port->sysfs_path, register_files[which], text) < 0)
        session->result = error_set_errno(session->err, "write %s", register_files[which]);
}

/* Returns the status. `failure` completes "their PLL". */
static uint64_t await(struct session *session, uint64_t mask, uint64_t wanted, const char *failure)
{
    int64_t deadline_ms = clock_monotonic_ms() + PATIENCE_MS;

    for (;; pause_for(SETTLING_MS)) {
        bool is_last = clock_monotonic_ms() >= deadline_ms;
        uint64_t status = get(session, STATUS);

        if (session->result < 0 || (status & mask) == wanted)
            return status;
        if (is_last)
            session->result = error_set(session->err, "their PLL %s", failure);
    }
}

static uint8_t send_command(struct session *session, uint16_t address, uint64_t request)
{
    uint64_t sequence = (get(session, STATUS) + BIT(SEQUENCE_SHIFT)) & SEQUENCE_MASK;

    put(session, COMMAND, OUT_OF_RESET | sequence | (uint64_t)address << ADDRESS_SHIFT | request);
    return (uint8_t)await(session, SEQUENCE_MASK, sequence, "does not answer");
}

static uint8_t read_byte(struct session *session, uint16_t address)
{
    return send_command(session, address, 0);
}

static void write_byte(struct session *session, uint16_t address, uint8_t value)
{
    send_command(session, address, WRITE | value);
}

static void write_field(struct session *session, struct pll_field field)
{
    write_byte(session, field.address,
               (read_byte(session, field.address) & ~field.mask) | field.value);
}

static void write_and_verify(struct session *session, struct pll_field field)
{
    write_field(session, field);
    if ((read_byte(session, field.address) & field.mask) != field.value && session->result == 0)
        session->result =
            error_set(session->err, "their PLL does not keep its register 0x%x", field.address);
}

static void set_resets(struct session *session, uint64_t bits)
{
    put(session, COMMAND, bits);
    pause_for(SETTLING_MS);
}

static int64_t count_khz(struct session *session, uint64_t which_clock)
{
    put(session, COUNTER_COMMAND, which_clock);
    pause_for(COUNTING_MS);
    return (int64_t)(get(session, COUNTER) & COUNT_MASK) * KHZ_PER_COUNT;
}

int pll_registers_measure(const struct pll *pll, struct fpga_clocks *clocks, struct error *err)
{
    struct session session = { pll, err, 0 };

    if (!(get(&session, STATUS) & LOCKED) && session.result == 0)
        return error_set(err, "their PLL is not locked");
    clocks->low_khz = count_khz(&session, 0);
    clocks->high_khz = count_khz(&session, COUNT_HIGH_CLOCK);
    return session.result;
}

/* ---- Stratix 10 and Agilex 7 ---- */

struct counter_addresses {
    uint16_t high, low, bypass, odd;
};

static uint8_t odd_bit(uint32_t counter)
{
    return counter & IOPLL_ODD ? 0x80 : 0;
}

static void write_counts(struct session *session, struct counter_addresses at, uint32_t counter)
{
    write_byte(session, at.high, (uint8_t)(counter >> IOPLL_HIGH_COUNT_SHIFT));
    write_byte(session, at.low, (uint8_t)counter);
}

static void write_counter(struct session *session, struct counter_addresses at, uint32_t counter)
{
    write_counts(session, at, counter);
    write_byte(session, at.bypass, (counter & IOPLL_BYPASS) != 0);
    write_byte(session, at.odd, odd_bit(counter));
}

static void set_iopll(struct session *session, const struct iopll_settings *settings)
{
    static const struct counter_addresses multiplier = { 0x104, 0x107, 0x105, 0x106 };
    static const struct counter_addresses predivider = { 0x100, 0x102, 0x101, 0x101 };
    static const struct counter_addresses high_divider = { 0x11b, 0x11e, 0x11c, 0x11d };
    static const struct counter_addresses low_divider = { 0x11f, 0x122, 0x120, 0x121 };
    static const struct pll_field request_calibration = { 0x149, 0x40, 0x40 };
    enum {
        CHARGE_PUMP_TOP = 0x10d,
        LOOP_FILTER = 0x10a,
        CALIBRATION = 0x14a,
        ENABLED = 3
    };

    write_counter(session, multiplier, settings->multiplier);
    write_counts(session, predivider, settings->predivider);
    /* Its two flags share a register with the charge pump's lower bits. */
    write_byte(session, predivider.bypass,
               odd_bit(settings->predivider) | (settings->charge_pump & 7) << 4 |
                   ((settings->predivider & IOPLL_BYPASS) != 0));
    write_counter(session, high_divider, settings->high_divider);
    write_counter(session, low_divider, settings->low_divider);
    write_byte(session, CHARGE_PUMP_TOP, settings->charge_pump >> 3 << 5);
    write_byte(session, LOOP_FILTER,
               settings->loop_filter >> 6 << 3 | settings->ripple_capacitor << 1);

    set_resets(session, MANAGEMENT_RESET | PLL_RESET);
    set_resets(session, MANAGEMENT_RESET);
    set_resets(session, OUT_OF_RESET);
    await(session, LOCKED, LOCKED, "does not lock");

    write_field(session, request_calibration);
    write_byte(session, CALIBRATION, ENABLED);
    pause_for(SETTLING_MS);
}

/* ---- Arria 10 ---- */

static void await_calibration(struct session *session)
{
    await(session, CALIBRATING, 0, "does not finish its calibration");
}

int pll_registers_check_arria(const struct pll *pll, struct error *err)
{
    struct session session = { pll, err, 0 };
    uint64_t version = get(&session, COUNTER) >> VERSION_SHIFT;

    if (session.result == 0 && version != FPLL_VERSION)
        return error_set(err, "kubefpga does not know version %" PRIu64 " of their PLL", version);
    await_calibration(&session);
    set_resets(&session, MANAGEMENT_RESET);
    set_resets(&session, OUT_OF_RESET);
    await_calibration(&session);

    uint8_t id = read_byte(&session, FPLL_ID);

    if (session.result == 0 && id != FPLL_WITH_BOTH_REFERENCES && id != FPLL_WITH_100_MHZ)
        return error_set(err, "their PLL, of kind %u, has no reference of 100 MHz", id);
    return session.result;
}

/* Every command leaves bit 58 clear, which selects the reference of 100 MHz. */
static void set_fpll(struct session *session, const struct pll_field fields[FPLL_FIELDS])
{
    static const struct pll_field power_down = { 0x2e0, 0x03, 0x03 };
    static const struct pll_field power_up = { 0x2e0, 0x03, 0x02 };
    static const struct pll_field take_bus = { 0x000, 0xff, 0x02 };
    static const struct pll_field request_calibration = { 0x100, 0x02, 0x02 };
    enum {
        BUS_TO_CALIBRATION = 0x01
    };

    write_and_verify(session, power_down);
    pause_for(SETTLING_MS);
    await(session, LOCKED, 0, "does not power down");
    for (size_t i = 0; i < FPLL_FIELDS; i++)
        write_and_verify(session, fields[i]);
    await_calibration(session);

    write_and_verify(session, take_bus);
    write_field(session, request_calibration);
    write_byte(session, take_bus.address, BUS_TO_CALIBRATION);
    pause_for(SETTLING_MS);
    await_calibration(session);
    write_and_verify(session, power_up);
}

int pll_registers_set(const struct pll *pll, const struct pll_settings *settings, struct error *err)
{
    struct session session = { pll, err, 0 };

    if (settings->family == PLL_ARRIA_10)
        set_fpll(&session, settings->fpll);
    else
        set_iopll(&session, &settings->iopll);
    await(&session, LOCKED, LOCKED, "does not lock");
    return session.result;
}
