#include "assignment.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

/* The function that a device has a reason to be given, or NULL for any. */
typedef const char *preference(const struct device *device);

static const char *prefer_granted(const struct device *device)
{
    return device_claim_is_granted(device) ? device->function.afu_id : "";
}

static const char *prefer_any(const struct device *device)
{
    (void)device;
    return NULL;
}

static int check_device(const struct device *device, const struct allowance *allowance,
                        struct error *refusal)
{
    enum mapping_mode wanted =
        allowance->function_count > 0 ? MAPPING_MODE_REGION : MAPPING_MODE_REGIONDEVEL;

    /* There the resource's name has already said which function the allowance is for. */
    if (node_mode_traits(device->node_mode).names_function ||
        node_mode_serves(device->node_mode, wanted, allowance->namespace_has_region))
        return 0;
    if (wanted == MAPPING_MODE_REGION)
        return error_set(refusal,
                         "node %s hands out whole cards (mode regiondevel), which needs an "
                         "FpgaRegion for interface %s in namespace %s; have one added, or give the "
                         "pod the nodeSelector " LABEL_NODE_MODE ": region",
                         device->node, device->interface_id, device->claim.namespace);
    return error_set(refusal,
                     "container %s asks for a whole card, but node %s hands out single ports "
                     "(mode region); give the pod the nodeSelector " LABEL_NODE_MODE
                     ": regiondevel",
                     device->claim.container, device->node);
}

static const struct function *take_function(const struct allowance *allowance, bool *taken,
                                            const char *afu_id)
{
    for (size_t i = 0; i < allowance->function_count; i++) {
        if (!taken[i] && (!afu_id || text_equal(allowance->functions[i].afu_id, afu_id))) {
            taken[i] = true;
            return &allowance->functions[i];
        }
    }
    return NULL;
}

int assignment_decide(const struct device *const *devices, size_t count,
                      const struct allowance *allowance, const struct function **assigned,
                      struct error *refusal)
{
    static preference *const preferences[] = { prefer_granted, device_function, prefer_any };
    bool taken[DEVICE_MAX_PER_CLAIM] = { false };

    if (allowance->units != count)
        return error_set(
            refusal, "container %s asks for %zu devices of interface %s, but claims %zu",
            devices[0]->claim.container, allowance->units, devices[0]->interface_id, count);
    for (size_t i = 0; i < count; i++) {
        if (check_device(devices[i], allowance, refusal) < 0)
            return -1;
        assigned[i] = NULL;
    }

    for (size_t round = 0; round < ARRAY_SIZE(preferences); round++) {
        for (size_t i = 0; i < count; i++) {
            if (!assigned[i])
                assigned[i] = take_function(allowance, taken, preferences[round](devices[i]));
        }
    }
    return 0;
}
