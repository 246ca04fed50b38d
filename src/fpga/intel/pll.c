/* Finds a port's PLL, and works it where a driver does the most of that. */
#include "pll.h"

#include "family.h"

#include <kubefpga/base/file.h>
#include <kubefpga/base/text.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

enum {
    CLOCK_FEATURE = 0x14,
    REVISION_STRATIX_10 = 0,
    REVISION_AGILEX_7 = 1,
    REVISION_AGILEX_5 = 2,
    REVISION_SHIFT = 12, /* in a feature's header */
    REVISION_MASK = 0xf,
};

/* Under DFL and under intel-fpga. */
static const char *const frequency_files[] = { "dfl*/userclk/frequency",
                                               "intel-pac-iopll.*/userclk/frequency" };

static bool find_frequency_file(struct pll *pll)
{
    for (size_t i = 0; i < ARRAY_SIZE(frequency_files) && !pll->folder; i++) {
        AUTO_GLOB glob_t files = sysfs_glob(pll->port->sysfs_path, frequency_files[i]);

        if (files.gl_pathc > 0)
            pll->folder = sysfs_parent(files.gl_pathv[0]);
    }
    if (!pll->folder)
        return false;
    pll->interface = PLL_FREQUENCY_FILE;
    /* A driver that shows no revision gets the Stratix 10's settings, as from OPAE. */
    sysfs_read_bits(pll->folder, "../feature_rev", &pll->revision);
    return true;
}

/* The caller frees it. NULL if the port has none. */
static char *find_feature(const struct fpga_port *port)
{
    AUTO_GLOB glob_t features = sysfs_glob(port->sysfs_path, "dfl*");

    for (size_t i = 0; i < features.gl_pathc; i++) {
        if (sysfs_read_index(features.gl_pathv[i], "feature_id") == CLOCK_FEATURE)
            return xstrdup(features.gl_pathv[i]);
    }
    return NULL;
}

static int map_registers(struct pll *pll, const char *uio_path, struct error *err)
{
    AUTO_FREE char *dev = sysfs_parent(pll->port->node_path);
    AUTO_FREE char *node = xasprintf("%s/%s", dev, basename(uio_path));
    uint64_t offset = 0;
    uint64_t size = 0;

    if (sysfs_read_bits(uio_path, "maps/map0/offset", &offset) < 0 ||
        sysfs_read_bits(uio_path, "maps/map0/size", &size) < 0)
        return error_set_errno(err, "read %s/maps/map0", uio_path);

    AUTO_CLOSE int fd = open(node, O_RDWR | O_CLOEXEC);

    if (fd < 0)
        return driver_explain_open_failure(node, err);

    char *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (mapping == MAP_FAILED)
        return error_set_errno(err, "map %s", node);
    pll->interface = PLL_MAPPED;
    pll->mapping = mapping;
    pll->mapping_size = size;
    pll->map = (volatile uint64_t *)(mapping + offset);
    pll->revision = pll->map[0] >> REVISION_SHIFT & REVISION_MASK;
    return 0;
}

static int find_interface(struct pll *pll, struct error *err)
{
    if (find_frequency_file(pll))
        return 0;

    AUTO_FREE char *feature = find_feature(pll->port);

    if (feature) {
        AUTO_GLOB glob_t devices = sysfs_glob(feature, "uio/uio*");

        if (devices.gl_pathc > 0)
            return map_registers(pll, devices.gl_pathv[0], err);
        return error_set_code(err, ENOTSUP,
                              "they have no driver; run `modprobe uio_dfl`, on Linux 6.1 or later");
    }
    pll->interface = PLL_REGISTER_FILES;
    if (!sysfs_exists(pll->port->sysfs_path, "userclk_freqcmd"))
        return error_set_code(err, ENOTSUP, "the kernel shows none on this port");
    return 0;
}

int pll_open(const struct fpga_port *port, struct pll *pll, struct error *err)
{
    pll->port = port;
    sysfs_take_shortage();

    int result = find_interface(pll, err);

    /* What could not be read must not pass for what is not there. */
    errno = sysfs_take_shortage();
    return errno ? error_set_errno(err, "read %s", port->sysfs_path) : result;
}

void pll_close(struct pll *pll)
{
    if (pll->mapping)
        munmap(pll->mapping, pll->mapping_size);
    free(pll->folder);
}

int pll_identify(const struct pll *pll, enum pll_family *family, struct error *err)
{
    if (pll->interface == PLL_REGISTER_FILES) {
        *family = PLL_ARRIA_10;
        return pll_registers_check_arria(pll, err);
    }
    if (pll->revision == REVISION_AGILEX_5)
        return error_set(err, "kubefpga does not set an Agilex 5's");
    if (pll->revision != REVISION_STRATIX_10 && pll->revision != REVISION_AGILEX_7)
        return error_set(err, "kubefpga does not know revision %" PRIu64 " of their PLL",
                         pll->revision);
    *family = pll->revision == REVISION_AGILEX_7 ? PLL_AGILEX_7 : PLL_STRATIX_10;
    return 0;
}

static int read_frequency_file(const struct pll *pll, struct fpga_clocks *clocks, struct error *err)
{
    struct attribute value;
    char *rest = NULL;

    if (sysfs_read(pll->folder, "frequency", &value) < 0)
        return error_set_errno(err, "read %s/frequency", pll->folder);
    clocks->low_khz = strtoll(value.text, &rest, 10);
    clocks->high_khz = strtoll(rest, NULL, 10);
    return 0;
}

int pll_measure(const struct pll *pll, struct fpga_clocks *clocks, struct error *err)
{
    struct fpga_clocks found = { 0 };

    *clocks = found;
    if ((pll->interface == PLL_FREQUENCY_FILE ? read_frequency_file(pll, &found, err)
                                              : pll_registers_measure(pll, &found, err)) < 0)
        return -1;
    if (found.low_khz <= 0 || found.high_khz <= 0)
        return error_set(err, "they do not run");
    *clocks = found;
    return 0;
}

static int write_frequency_file(const struct pll *pll, const struct pll_settings *settings)
{
    const struct variant *variant = variant_of(pll->port->driver);

    if (variant->emulate_pll)
        return variant->emulate_pll(pll->folder, settings->clocks);

    AUTO_FREE char *path = xasprintf("%s/frequency", pll->folder);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

    return fd < 0 ? -1 : file_write_all(fd, &settings->iopll, sizeof settings->iopll);
}

static int apply(const struct pll *pll, const struct pll_settings *settings, struct error *err)
{
    if (pll->interface != PLL_FREQUENCY_FILE)
        return pll_registers_set(pll, settings, err);
    if (write_frequency_file(pll, settings) < 0)
        return error_set_errno(err, "write %s/frequency", pll->folder);
    return 0;
}

int pll_set(const struct pll *pll, const struct pll_settings *settings, struct error *err)
{
    if (settings->family != PLL_ARRIA_10) {
        const struct pll_settings middle = pll_middle_settings(settings->family);

        /* This step need not lock, as long as the next one does. */
        if (middle.clocks.low_khz != settings->clocks.low_khz)
            apply(pll, &middle, &(struct error){ 0 });
    }
    return apply(pll, settings, err);
}
