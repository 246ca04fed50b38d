#include <kubefpga/topology/place.h>

enum topology_path topology_path_between(const struct topology_place *a,
                                         const struct topology_place *b)
{
    enum topology_path path = TOPOLOGY_SYS;

    while (path > TOPOLOGY_LOC && a->groups[path - 1] == b->groups[path - 1])
        path--;
    return path;
}

const char *topology_path_name(enum topology_path path)
{
    static const char *const names[] = {
        [TOPOLOGY_LOC] = "LOC", [TOPOLOGY_PIX] = "PIX", [TOPOLOGY_PXB] = "PXB",
        [TOPOLOGY_PHB] = "PHB", [TOPOLOGY_SYS] = "SYS",
    };

    return names[path];
}
