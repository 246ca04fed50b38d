#include <kubefpga/objects/dra.h>

#include <kubefpga/base/text.h>

#include <ctype.h>
#include <stdio.h>

const struct kube_resource kube_resource_claims = { DRA_API_VERSION, "resourceclaims" };
const struct kube_resource kube_resource_claim_templates = { DRA_API_VERSION,
                                                             "resourceclaimtemplates" };
const struct kube_resource kube_resource_slices = { DRA_API_VERSION, "resourceslices" };
const struct kube_resource kube_device_classes = { DRA_API_VERSION, "deviceclasses" };

/* Selectors and config are the author's text, which may be large and decides nothing here. */

static const struct pick_field alternative_fields[] = {
    { PICK_KEY("name"), .selects = true },
    { PICK_KEY("deviceClassName") },
    { 0 },
};

static const struct pick_field request_fields[] = {
    { PICK_KEY("name"), .selects = true },
    { PICK_KEY("exactly"), .type = PICK_OBJECT, .fields = alternative_fields },
    { PICK_KEY("firstAvailable"), .type = PICK_LIST, .fields = alternative_fields },
    { 0 },
};

static const struct pick_field wanted_fields[] = {
    { PICK_KEY("requests"), .type = PICK_LIST, .fields = request_fields },
    { 0 },
};

static const struct pick_field spec_fields[] = {
    { PICK_KEY("devices"), .type = PICK_OBJECT, .fields = wanted_fields },
    { 0 },
};

static const struct pick_field result_fields[] = {
    { PICK_KEY("driver"), .selects = true },
    { PICK_KEY("request") },
    { PICK_KEY("pool") },
    { PICK_KEY("device") },
    { PICK_KEY("adminAccess"), .type = PICK_ANY },
    { 0 },
};

static const struct pick_field allocated_fields[] = {
    { PICK_KEY("results"), .type = PICK_LIST, .fields = result_fields },
    { 0 },
};

static const struct pick_field allocation_fields[] = {
    { PICK_KEY("devices"), .type = PICK_OBJECT, .fields = allocated_fields },
    { 0 },
};

static const struct pick_field status_fields[] = {
    { PICK_KEY("allocation"), .type = PICK_OBJECT, .fields = allocation_fields },
    { PICK_KEY("reservedFor"), .type = PICK_ANY },
    { 0 },
};

const struct pick_field dra_claim_fields[] = {
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = spec_fields },
    { PICK_KEY("status"), .type = PICK_OBJECT, .fields = status_fields },
    { 0 },
};

struct dra_name dra_device_name(const char *port_id)
{
    struct dra_name name;

    snprintf(name.text, sizeof name.text, "pci-%s", port_id);
    for (char *letter = name.text; *letter; letter++) {
        if (!isalnum((unsigned char)*letter))
            *letter = '-';
    }
    return name;
}

/* A result names "<request>", or "<request>/<alternative>". */
static struct dra_device read_result(const json_t *result, const json_t *requests)
{
    const char *chosen = JSON_TEXT_AT(result, "request");
    const char *slash = strchr(chosen, '/');
    struct dra_device device = {
        .pool = JSON_TEXT_AT(result, "pool"),
        .name = JSON_TEXT_AT(result, "device"),
        .admin_access = json_is_true(JSON_AT(result, "adminAccess")),
    };

    TEXT_COPY(device.request.text, chosen);
    *strchrnul(device.request.text, '/') = '\0';

    const json_t *request = json_find_named(requests, device.request.text);
    const json_t *form = slash ? json_find_named(JSON_AT(request, "firstAvailable"), slash + 1)
                               : JSON_AT(request, "exactly");
    device.class_name = JSON_TEXT_AT(form, "deviceClassName");
    return device;
}

struct dra_claim dra_claim_from_json(const json_t *object)
{
    const json_t *allocation = JSON_AT(object, "status", "allocation");
    const json_t *results = JSON_AT(allocation, "devices", "results");
    const json_t *requests = JSON_AT(object, "spec", "devices", "requests");
    struct dra_claim claim = {
        .namespace = JSON_TEXT_AT(object, "metadata", "namespace"),
        .name = JSON_TEXT_AT(object, "metadata", "name"),
        .uid = JSON_TEXT_AT(object, "metadata", "uid"),
        .is_allocated = json_is_object(allocation),
        .consumers = JSON_AT(object, "status", "reservedFor"),
    };

    for (size_t i = 0; i < json_array_size(results) && claim.device_count < DRA_MAX_DEVICES; i++) {
        const json_t *result = json_array_get(results, i);

        if (text_equal(JSON_TEXT_AT(result, "driver"), DRA_DRIVER))
            claim.devices[claim.device_count++] = read_result(result, requests);
    }
    return claim;
}

const struct dra_device *dra_claim_find(const struct dra_claim *claim, const char *node,
                                        const char *port_id)
{
    const struct dra_name name = dra_device_name(port_id);

    for (size_t i = 0; i < claim->device_count; i++) {
        const struct dra_device *device = &claim->devices[i];

        if (text_equal(device->pool, node) && text_equal(device->name, name.text))
            return device;
    }
    return NULL;
}

bool dra_claim_next_pod(const struct dra_claim *claim, size_t *index, struct dra_pod *pod)
{
    while (*index < json_array_size(claim->consumers)) {
        const json_t *consumer = json_array_get(claim->consumers, (*index)++);

        *pod = (struct dra_pod){ JSON_TEXT_AT(consumer, "name"), JSON_TEXT_AT(consumer, "uid") };
        if (!JSON_TEXT_AT(consumer, "apiGroup")[0] &&
            text_equal(JSON_TEXT_AT(consumer, "resource"), "pods"))
            return true;
    }
    return false;
}

bool dra_claim_is_reserved_for(const struct dra_claim *claim, const char *pod_uid)
{
    struct dra_pod pod;

    for (size_t index = 0; dra_claim_next_pod(claim, &index, &pod);) {
        if (text_equal(pod.uid, pod_uid))
            return true;
    }
    return false;
}

const char *dra_pod_claim_name(const json_t *pod, const char *entry_name)
{
    const json_t *made =
        json_find_named(JSON_AT(pod, "status", "resourceClaimStatuses"), entry_name);
    const json_t *entry = json_find_named(JSON_AT(pod, "spec", "resourceClaims"), entry_name);

    return JSON_TEXT_AT(made ?: entry, "resourceClaimName");
}
