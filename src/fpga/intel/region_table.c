#include "region_table.h"

#include <kubefpga/base/text.h>

enum {
    ANY = -1,
    LAST_PHYSICAL_FUNCTION = 7,
};

/* clang-format off */
#define VF(number) { true, (number) }
#define PF(number) { false, (number) }

/* A vendor's image may keep a reference image's IDs, so the count of functions must match too. */
static const struct reference_image {
    unsigned subsystem_devices[4]; /* ends with 0 */
    int virtual_functions;
    int physical_functions;
    struct region region;
} reference_images[] = {
    /* N6000, N6001 and the development kits: the full image, the slim one, and "2PF". */
    { { 0x1770, 0x1771, 0x0001 }, 3, ANY, { { VF(0), VF(1), VF(2) }, 3 } },
    { { 0x1770, 0x1771, 0x0001 }, 1, ANY, { { VF(0) }, 1 } },
    { { 0x1770, 0x1771, 0x0001 }, 0, 2, { { PF(1) }, 1 } },
    /* F2000X, from the card's own processor. */
    { { 0x17d4 }, 3, ANY, { { VF(0), VF(1), VF(2) }, 3 } },
    /* D5005, whose VF0 is a static loopback. */
    { { 0x138d }, 3, ANY, { { VF(1), VF(2) }, 2 } },
};
/* clang-format on */

struct override {
    char interface_id[BITSTREAM_ID_SIZE];
    struct region region;
};

static struct override *overrides;
static size_t override_count;

static bool is_reference_image(const struct reference_image *row, const struct image_traits *image)
{
    if (!text_equal(image->model, OFS_MODEL) || image->virtual_functions != row->virtual_functions)
        return false;
    /* A board's controller, which can flash the card, may be its PF1. */
    if (row->physical_functions != ANY && (image->physical_functions != row->physical_functions ||
                                           !text_equal(image->second_model, OFS_MODEL)))
        return false;
    for (const unsigned *id = row->subsystem_devices; *id; id++) {
        if (*id == image->subsystem_device)
            return true;
    }
    return false;
}

static const struct region *find_override(const struct override *list, size_t count,
                                          const char *interface_id)
{
    for (size_t i = 0; i < count; i++) {
        if (text_equal(list[i].interface_id, interface_id))
            return &list[i].region;
    }
    return NULL;
}

const struct region *region_table_find(const struct image_traits *image)
{
    const struct region *region = find_override(overrides, override_count, image->interface_id);

    for (size_t i = 0; i < ARRAY_SIZE(reference_images) && !region; i++) {
        if (is_reference_image(&reference_images[i], image))
            region = &reference_images[i].region;
    }
    return region;
}

static int add_member(struct region *region, const char *name, struct error *err)
{
    if (!text_matches(name, "^[pv]f(0|[1-9][0-9]{0,3})$"))
        return error_set(err, "\"%s\" is no PCI function; write vfN or pfN, as in vf0,vf1", name);

    const struct region_member member = { name[0] == 'v', (int)strtol(name + 2, NULL, 10) };

    if (!member.is_virtual && member.number == 0)
        return error_set(err, "pf0 manages the card, and is in no region");
    if (!member.is_virtual && member.number > LAST_PHYSICAL_FUNCTION)
        return error_set(err, "there is no %s: the last is pf%d", name, LAST_PHYSICAL_FUNCTION);
    for (size_t i = 0; i < region->count; i++) {
        if (region->members[i].is_virtual == member.is_virtual &&
            region->members[i].number == member.number)
            return error_set(err, "%s is named twice", name);
    }
    if (region->count == FPGA_MAX_FUNCTIONS)
        return error_set(err, "a region has at most %d functions", FPGA_MAX_FUNCTIONS);
    region->members[region->count++] = member;
    return 0;
}

static int parse_override(const char *text, struct override *override, struct error *err)
{
    AUTO_FREE char *copy = xstrdup(text);
    char *names = copy;
    const char *interface = strsep(&names, "=");

    if (!names)
        return error_set(err, "write INTERFACE_ID=FUNCTIONS, with functions such as vf0,vf1");
    if (bitstream_id_parse(interface, override->interface_id, err) < 0)
        return error_wrap(err, "the interface ID");
    while (names) {
        if (add_member(&override->region, strsep(&names, ","), err) < 0)
            return -1;
    }
    return 0;
}

int fpga_override_regions(const char *const *texts, size_t count, struct error *err)
{
    AUTO_FREE struct override *parsed = xcalloc(count + 1, sizeof *parsed);

    for (size_t i = 0; i < count; i++) {
        struct override override = { 0 };

        if (parse_override(texts[i], &override, err) < 0)
            return error_wrap(err, "region %s", texts[i]);
        if (find_override(parsed, i, override.interface_id))
            return error_set(err, "interface %s has two regions; give all of its functions in one",
                             override.interface_id);
        parsed[i] = override;
    }
    free(overrides);
    overrides = STEAL(parsed);
    override_count = count;
    return 0;
}
