#include "assignment.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>
#include <kubefpga/objects/serving.h>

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

static int check_allocated(const struct device *device, const struct dra_claim *claim,
                           const struct dra_device *allocated, struct error *refusal)
{
    if (!text_equal(claim->uid, device->claim.resource_claim.uid))
        return error_set(refusal, "namespace %s has no ResourceClaim %s with UID %s",
                         device->claim.namespace, device->claim.resource_claim.name,
                         device->claim.resource_claim.uid);
    if (!allocated)
        return error_set(refusal, "ResourceClaim %s was not allocated port %s of node %s",
                         claim->name, device->id, device->node);
    if (!dra_claim_is_reserved_for(claim, device->claim.uid))
        return error_set(refusal, "ResourceClaim %s is not reserved for pod %s", claim->name,
                         device->claim.pod);
    if (allocated->admin_access)
        return error_set(refusal,
                         "request \"%s\" has adminAccess, but no two pods can have one FPGA",
                         allocated->request.text);
    if (!claim_class_mapping(allocated->class_name).text[0])
        return error_set(refusal,
                         "request \"%s\" has the class %s, which names no mapping; use "
                         "<mapping>." DRA_DRIVER,
                         allocated->request.text, allocated->class_name);
    return 0;
}

struct pod_demand *assignment_read_claim(const struct device *const *devices, size_t count,
                                         const struct dra_claim *claim, struct error *refusal)
{
    AUTO(pod_demand_free) struct pod_demand *demand = demand_new_of_claim();

    for (size_t i = 0; i < count; i++) {
        const struct dra_device *allocated =
            dra_claim_find(claim, devices[i]->node, devices[i]->id);

        if (check_allocated(devices[i], claim, allocated, refusal) < 0)
            return NULL;
        demand_add_request(demand, allocated->request.text,
                           claim_class_mapping(allocated->class_name).text);
    }
    return STEAL(demand);
}

/* Whether the claim has this port, and as part of a whole card. */
static bool has_with_card(const struct device *const *devices, const struct resolution *resolution,
                          const struct device *port)
{
    for (size_t i = 0; i < resolution->container_count; i++) {
        if (devices[i] == port)
            return resolution->containers[i].mode == MAPPING_MODE_REGIONDEVEL;
    }
    return false;
}

int assignment_by_claim(const struct device *const *devices, size_t index,
                        const struct resolution *resolution, const struct device *const *ports,
                        size_t port_count, struct function *function, struct error *refusal)
{
    const struct device *device = devices[index];
    const struct mapping *mapping = resolution->containers[index].functions[0].mapping;
    const struct mapping_build *build = device_build_of(device, mapping);

    *function = (struct function){ 0 };
    if (!build && mapping->kind == MAPPING_SHELL)
        return error_set(refusal, "the claim is for %s, but port %s has another shell",
                         mapping->name, device->id);
    if (!build)
        return error_set(refusal, "%s \"%s\" has no build for interface %s, which port %s has",
                         mapping_kind_name(mapping->kind), mapping->name, device->interface_id,
                         device->id);
    if (mapping->mode != MAPPING_MODE_REGIONDEVEL) {
        *function = (struct function){ mapping->name, build->afu_id, build->bitstream };
        return 0;
    }
    for (size_t i = 0; i < port_count; i++) {
        bool has_left = ports[i]->reported_state == DEVICE_MISSING && !ports[i]->held;

        if (text_equal(ports[i]->pci_address, device->pci_address) && !has_left &&
            !has_with_card(devices, resolution, ports[i]))
            return error_set(refusal,
                             "FpgaRegion \"%s\" gives whole cards, but the claim does not have "
                             "port %s through it",
                             mapping->name, ports[i]->id);
    }
    return 0;
}
