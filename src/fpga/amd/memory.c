/*
 * Zeroes a card's own memory, which XRT never does.
 *
 * The memory controllers are part of the xclbin, so the driver reaches only the banks that the
 * loaded file uses. But a pod can load any file, and so fill or read any bank. Clearing therefore
 * loads a file that uses all of them, which also ends whatever the last pod's logic was doing. The
 * platform's own bandwidth test may be one. Without such a file the memory cannot be cleared.
 */
#include "xocl.h"

#include <kubefpga/base/map.h>
#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/xclbin.h>

#include <inttypes.h>
#include <pthread.h>
#include <sys/param.h>

enum {
    CHUNK_SIZE = 16 << 20, /* the driver pins all that one call writes */
};

/* The node's /opt, and where the chart mounts that. */
static const char *const folders[] = { "opt", "run/kubefpga-host-opt" };

static const char *const places[] = {
    "kubefpga/*.xclbin",
    "xilinx/firmware/*/*/*/test/bandwidth.xclbin",
    "xilinx/xsa/*/test/bandwidth.xclbin",
};

/* Scans come every second and the files are large, so each is read only when it has changed. */
struct finding {
    struct bitstream_identity identity;
    bool can_clear;
};

static pthread_mutex_t findings_lock = PTHREAD_MUTEX_INITIALIZER;
static struct map findings; /* by key_of() */

/* A finding is of one file on one kind of shell. The caller frees it. */
static char *key_of(const char *path, const struct fpga_shell *shell)
{
    return xasprintf("%s\n%s\n%" PRIu64, path, shell->interfaces, shell->timestamp);
}

static void note_finding(const char *key, struct finding finding)
{
    struct finding *copy = xmalloc(sizeof *copy);

    *copy = finding;
    free(map_put(&findings, key, copy));
}

static bool is_host_memory(const struct xclbin_bank *bank)
{
    return bank->type == XCLBIN_BANK_HOST || text_starts_with(bank->tag, "HOST");
}

/* On-chip memory is part of the logic, and goes with it. Only their tags tell either kind. */
static bool is_card_memory(const struct xclbin_bank *bank)
{
    return bank->type != XCLBIN_BANK_STREAM && bank->type != XCLBIN_BANK_STREAM_CONNECTION &&
           !is_host_memory(bank) && !text_matches(bank->tag, "^(PLRAM|BRAM|URAM)");
}

/* A file lists every bank of its platform, also those that it leaves out. */
static bool reaches_all_memory(const struct bitstream *bitstream)
{
    const struct xclbin *xclbin = bitstream->xclbin;
    size_t reached = 0;

    for (size_t i = 0; xclbin && i < xclbin->bank_count; i++) {
        const struct xclbin_bank *bank = &xclbin->banks[i];

        if (is_card_memory(bank) && (!bank->used || bank->size == 0))
            return false;
        /* The driver may refuse it, since none is set aside for a card that we clear. */
        if (is_host_memory(bank) && bank->used)
            return false;
        reached += is_card_memory(bank);
    }
    return reached > 0;
}

static bool can_clear(const char *path, const struct fpga_shell *shell)
{
    const struct xclbin_shell target = { shell->name, shell->interfaces, shell->timestamp };
    AUTO_FREE char *key = key_of(path, shell);
    struct error err = { 0 };
    struct stat status;

    if (stat(path, &status) < 0)
        return false;

    struct finding now = { .identity = bitstream_identity_of(&status) };

    LOCK_SCOPE(&findings_lock);
    const struct finding *known = map_get(&findings, key);

    if (known && bitstream_identity_equal(&known->identity, &now.identity))
        return known->can_clear;

    AUTO(bitstream_close) struct bitstream *bitstream = bitstream_open(path, &err);

    if (!bitstream && sysfs_is_shortage(err.code))
        return false;
    now.can_clear = bitstream && reaches_all_memory(bitstream) &&
                    xclbin_check_fit(bitstream, &target, &err) == 0;
    note_finding(key, now);
    return now.can_clear;
}

/* Until it changes. */
static void pass_over(const char *path, const struct bitstream *bitstream,
                      const struct fpga_shell *shell)
{
    AUTO_FREE char *key = key_of(path, shell);

    LOCK_SCOPE(&findings_lock);
    note_finding(key, (struct finding){ .identity = bitstream->identity });
}

static char *find_in_folder(const char *folder, const struct fpga_shell *shell)
{
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        AUTO_GLOB glob_t files = sysfs_glob(folder, places[i]);

        for (size_t j = 0; j < files.gl_pathc; j++) {
            if (can_clear(files.gl_pathv[j], shell))
                return xstrdup(files.gl_pathv[j]);
        }
    }
    return NULL;
}

/* NULL if there is none. The caller frees it. */
static char *find_clearing_file(const char *root, const struct fpga_port *port)
{
    char *path = NULL;

    for (size_t i = 0; i < ARRAY_SIZE(folders) && port->interface_id[0] && !path; i++) {
        AUTO_FREE char *folder = xasprintf("%s/%s", root, folders[i]);

        path = find_in_folder(folder, &port->shell);
    }
    return path;
}

/* What an administrator has set aside for the card passes from pod to pod, out of our reach. */
static bool has_host_memory(const struct fpga_port *port)
{
    AUTO_GLOB glob_t translators = sysfs_glob(port->sysfs_path, "address_translator.u.*");
    uint64_t size = 0;

    if (translators.gl_pathc > 0)
        sysfs_read_bits(translators.gl_pathv[0], "host_mem_size", &size);
    return size > 0;
}

enum fpga_memory xocl_read_memory(const char *root, const struct fpga_port *port)
{
    if (sysfs_read_index(port->sysfs_path, "nodma") == 1 || has_host_memory(port))
        return FPGA_MEMORY_UNCLEARABLE;

    AUTO_FREE char *file = find_clearing_file(root, port);

    return file ? FPGA_MEMORY_CLEARABLE : FPGA_MEMORY_UNCLEARABLE;
}

static int zero_bank(const struct fpga_hold *hold, const struct xclbin_bank *bank,
                     struct error *err)
{
    AUTO_FREE void *zeros = xcalloc(1, MIN(bank->size, CHUNK_SIZE));

    for (uint64_t done = 0; done < bank->size; done += CHUNK_SIZE) {
        if (xocl_calls_of(&hold->port)
                ->write_memory(hold, bank->base + done, zeros, MIN(bank->size - done, CHUNK_SIZE)) <
            0) {
            error_set_errno(err, "write zeros to bank %s", bank->tag);
            return driver_blame(FPGA_LOAD_CARD_FAULT, err);
        }
    }
    return 0;
}

int xocl_clear_memory(struct fpga_hold *hold, struct error *err)
{
    const struct fpga_port *port = &hold->port;
    AUTO_FREE char *root = xocl_root_of(port);
    AUTO_FREE char *path = find_clearing_file(root, port);

    if (!path || xocl_read_memory(root, port) != FPGA_MEMORY_CLEARABLE)
        return error_set(err, "the card's memory can no longer be cleared; see docs/alveo.md");

    AUTO(bitstream_close) struct bitstream *bitstream = bitstream_open(path, err);

    if (!bitstream)
        return -1;
    if (!reaches_all_memory(bitstream))
        return error_set(err, "%s no longer uses every memory bank", path);
    if (fpga_load(hold, bitstream, err) < 0) {
        if (err->code != FPGA_LOAD_FILE_FAULT)
            return error_wrap(err, "load %s, which reaches every bank", path);
        pass_over(path, bitstream, &port->shell);
        return error_wrap(err, "%s is not tried again until it changes", path);
    }
    for (size_t i = 0; i < bitstream->xclbin->bank_count; i++) {
        const struct xclbin_bank *bank = &bitstream->xclbin->banks[i];

        if (is_card_memory(bank) && zero_bank(hold, bank, err) < 0)
            return -1;
    }
    return 0;
}
