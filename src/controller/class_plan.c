/*
 * Neither says anything about the function, since teams can write templates and name any class.
 * The webhook narrows each claim as it is made, by the mapping in the claim's namespace.
 */
#include "class_plan.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

enum {
    MAX_CARD_PORTS = 8 /* a request has no more alternatives, and DFL allows four ports */
};

bool class_plan_covers(const struct mapping *mapping, bool claims)
{
    return (claims || mapping->kind == MAPPING_FPGA_FUNCTION) &&
           strlen(mapping->name) <= CLAIM_MAX_NAME_LENGTH;
}

static json_t *describe(const char *kind, const char *name, json_t *spec)
{
    return json_pack("{s:s, s:s, s:{s:s, s:{s:s}}, s:o}", "apiVersion", DRA_API_VERSION, "kind",
                     kind, "metadata", "name", name, "labels", LABEL_MANAGED_BY,
                     MANAGED_BY_CONTROLLER, "spec", spec);
}

json_t *class_plan_class(const char *mapping)
{
    return describe("DeviceClass", claim_class_name(mapping).text,
                    json_pack("{s:[{s:{s:s}}]}", "selectors", "cel", "expression",
                              "device.driver == '" DRA_DRIVER "'"));
}

/* With the API server's defaults, so that a stored template equals the wanted one. */
static json_t *describe_request(const char *mapping, unsigned number, uint32_t sizes)
{
    json_t *request = json_pack("{s:o}", "name", json_sprintf(CLAIM_REQUEST_PREFIX "%u", number));
    json_auto_t *alternatives = json_array();

    for (int size = 1; size <= MAX_CARD_PORTS; size++) {
        if (sizes & 1U << (size - 1))
            json_array_append_new(alternatives,
                                  json_pack("{s:o, s:s, s:s, s:i}", "name",
                                            json_sprintf("card-of-%d", size), "deviceClassName",
                                            claim_class_name(mapping).text, "allocationMode",
                                            "ExactCount", "count", size));
    }
    if (json_array_size(alternatives) > 1) {
        json_object_set(request, "firstAvailable", alternatives);
    } else {
        json_object_del(json_array_get(alternatives, 0), "name");
        json_object_set(request, "exactly", json_array_get(alternatives, 0));
    }
    return request;
}

static json_t *describe_claims(const char *mapping, unsigned units, uint32_t sizes)
{
    json_t *requests = json_array();

    for (unsigned number = 1; number <= units; number++)
        json_array_append_new(requests, describe_request(mapping, number, sizes));
    return json_pack("{s:{s:{s:s}}, s:{s:{s:o}}}", "metadata", "labels", DEMAND_LABEL, "true",
                     "spec", "devices", "requests", requests);
}

json_t *class_plan_template(const char *mapping, unsigned units, uint32_t sizes)
{
    return describe("ResourceClaimTemplate", claim_template_name(mapping, units).text,
                    describe_claims(mapping, units, sizes));
}

json_t *class_plan_claim(const char *name, const char *pod, const char *pod_uid,
                         const struct demand_claim *entry, uint32_t sizes)
{
    json_t *claim = describe_claims(entry->mapping, entry->units, sizes);
    json_t *metadata = JSON_AT(claim, "metadata");

    json_object_set_new(claim, "apiVersion", json_string(DRA_API_VERSION));
    json_object_set_new(claim, "kind", json_string("ResourceClaim"));
    json_object_set_new(metadata, "name", json_string(name));
    json_object_set_new(metadata, "annotations",
                        json_pack("{s:s}", CLAIM_ENTRY_ANNOTATION, entry->name));
    json_object_set_new(metadata, "ownerReferences",
                        json_pack("[{s:s, s:s, s:s, s:s, s:b}]", "apiVersion", "v1", "kind", "Pod",
                                  "name", pod, "uid", pod_uid, "controller", true));
    return claim;
}

static uint32_t size_bit(json_int_t ports)
{
    return ports >= 1 && ports <= MAX_CARD_PORTS ? 1U << (ports - 1) : 0;
}

void class_plan_count_ports(json_t *cards, const struct device *const *ports, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *interface_id = ports[i]->interface_id;
        int size = 0;

        for (size_t j = 0; j < count; j++)
            size += text_equal(ports[j]->pci_address, ports[i]->pci_address) &&
                    ports[j]->reported_state != DEVICE_MISSING;

        json_int_t known = json_integer_value(JSON_AT(cards, interface_id));
        if (size_bit(size) & ~known)
            json_object_set_new(cards, interface_id, json_integer(known | size_bit(size)));
    }
}

uint32_t class_plan_sizes(const struct mapping *mapping, const json_t *cards)
{
    if (!mapping || mapping->problem || mapping->kind != MAPPING_FPGA_REGION)
        return 1;
    return (uint32_t)json_integer_value(JSON_AT(cards, mapping->builds[0].interface_id)) ?: 1;
}

uint32_t class_plan_sizes_of_claim(const json_t *claim)
{
    const json_t *request = json_array_get(JSON_AT(claim, "spec", "devices", "requests"), 0);
    uint32_t sizes = size_bit(json_integer_value(JSON_AT(request, "exactly", "count")));
    const json_t *alternative;
    size_t i;

    json_array_foreach (JSON_AT(request, "firstAvailable"), i, alternative)
        sizes |= size_bit(json_integer_value(JSON_AT(alternative, "count")));
    return sizes;
}
