#include <kubefpga/objects/mode.h>

#include <kubefpga/base/text.h>

/* A switch, since the compiler does not miss a row of an array. */
struct mode_traits node_mode_traits(enum node_mode mode)
{
    switch (mode) {
    case NODE_MODE_AF:
        return (struct mode_traits){ "af", .names_function = true, .joins_pools = true };
    case NODE_MODE_REGION:
        return (struct mode_traits){ "region", .joins_pools = true, .warm_labels = true };
    case NODE_MODE_REGIONDEVEL:
        return (struct mode_traits){ "regiondevel", .whole_card = true };
    case NODE_MODE_DRA:
        return (struct mode_traits){ "dra", .joins_pools = true, .warm_labels = true,
                                     .by_claims = true };
    case NODE_MODE_NONE:
        break;
    }
    return (struct mode_traits){ .name = "" };
}

const char *node_mode_name(enum node_mode mode)
{
    return node_mode_traits(mode).name;
}

enum node_mode node_mode_parse(const char *name)
{
    for (enum node_mode mode = NODE_MODE_NONE + 1; node_mode_name(mode)[0]; mode++) {
        if (text_equal(name, node_mode_name(mode)))
            return mode;
    }
    return NODE_MODE_NONE;
}

bool node_mode_serves(enum node_mode mode, enum mapping_mode wanted, bool whole_cards)
{
    switch (mode) {
    case NODE_MODE_AF:
        return wanted == MAPPING_MODE_AF;
    case NODE_MODE_REGION:
        return wanted == MAPPING_MODE_REGION;
    case NODE_MODE_REGIONDEVEL:
        /* A namespace that may have whole cards also gets its functions loaded on them. */
        return wanted == MAPPING_MODE_REGIONDEVEL || (wanted == MAPPING_MODE_REGION && whole_cards);
    case NODE_MODE_DRA:
        return true;
    case NODE_MODE_NONE:
        break;
    }
    return false;
}
