#include "writes.h"

#include <kubefpga/base/log.h>
#include <kubefpga/objects/condition.h>

static int patch(const struct controller *controller, const struct kube_target *target,
                 const char *version, const char *part, json_t *change, struct error *err)
{
    json_auto_t *body =
        json_pack("{s:{s:s}, s:o}", "metadata", "resourceVersion", version, part, change);
    json_auto_t *written =
        kube_merge_patch(controller->client, target, body, &controller->limits, err);

    return written ? 0 : -1;
}

int write_device_spec(const struct controller *controller, const struct device *device,
                      json_t *spec, struct error *err)
{
    const struct kube_target target = { &kube_fpga_devices, .name = device->name };

    return patch(controller, &target, device->resource_version, "spec", spec, err);
}

int write_device_labels(const struct controller *controller, const struct device *device,
                        json_t *labels, struct error *err)
{
    const struct kube_target target = { &kube_fpga_devices, .name = device->name };
    json_auto_t *body = json_pack("{s:{s:s, s:o}}", "metadata", "resourceVersion",
                                  device->resource_version, "labels", labels);
    json_auto_t *written =
        kube_merge_patch(controller->client, &target, body, &controller->limits, err);

    return written ? 0 : -1;
}

/* The wanted status with the conditions of `status` in their order, ours replaced. */
static json_t *with_others_conditions(const json_t *status, const json_t *wanted)
{
    const json_t *present = JSON_AT(status, "conditions");
    json_t *merged = json_deep_copy(wanted);
    json_t *ours = JSON_AT(merged, "conditions");
    json_t *all = json_array();
    json_t *condition;
    size_t i;

    json_array_foreach (present, i, condition) {
        const json_t *own = condition_find(ours, JSON_TEXT_AT(condition, "type"));

        json_array_append_new(all, json_deep_copy(own ?: condition));
    }
    json_array_foreach (ours, i, condition) {
        if (!condition_find(all, JSON_TEXT_AT(condition, "type")))
            json_array_append(all, condition);
    }
    json_object_set_new(merged, "conditions", all);
    return merged;
}

/* Whether a status is the wanted one, apart from others' conditions. */
static bool status_is_current(const json_t *status, const json_t *wanted)
{
    json_auto_t *merged = with_others_conditions(status, wanted);

    return json_equal(merged, status);
}

/* An apply removes no field that another kind of write has set; stored statuses have such. */
static int remove_leftovers(const struct controller *controller, const struct kube_target *target,
                            const json_t *object, const json_t *wanted, struct error *err)
{
    json_t *status = JSON_AT(object, "status");
    const char *key;
    const json_t *value;

    if (status_is_current(status, wanted))
        return 0;

    json_t *change = with_others_conditions(status, wanted);
    json_object_foreach (status, key, value) {
        if (!json_object_get(change, key))
            json_object_set_new(change, key, json_null());
    }
    return patch(controller, target, JSON_TEXT_AT(object, "metadata", "resourceVersion"), "status",
                 change, err);
}

int write_status(const struct controller *controller, struct status_owner owner,
                 const json_t *wanted, struct error *err)
{
    const struct kube_target target = { owner.resource, owner.namespace, owner.name,
                                        .subresource = "status",
                                        .fields = { kube_spec_and_status_fields } };
    json_auto_t *object =
        json_pack("{s:s, s:s, s:{s:s, s:s}, s:O}", "apiVersion", owner.resource->api_version,
                  "kind", owner.kind, "metadata", "name", owner.name, "resourceVersion",
                  owner.version, "status", wanted);
    json_auto_t *applied =
        kube_apply(controller->client, &target, object, &controller->limits, err);

    return applied ? remove_leftovers(controller, &target, applied, wanted, err) : -1;
}

int ensure_status(const struct controller *controller, const struct kube_resource *resource,
                  const char *kind, const json_t *object, const json_t *wanted, struct error *err)
{
    const struct status_owner owner = {
        .resource = resource,
        .kind = kind,
        .name = JSON_TEXT_AT(object, "metadata", "name"),
        .version = JSON_TEXT_AT(object, "metadata", "resourceVersion"),
    };

    if (status_is_current(JSON_AT(object, "status"), wanted))
        return 0;
    return write_status(controller, owner, wanted, err);
}

int write_deletion(const struct controller *controller, const struct kube_target *target,
                   const char *version, struct error *err)
{
    json_auto_t *options = json_pack("{s:{s:s}}", "preconditions", "resourceVersion", version);

    if (kube_delete(controller->client, target, options, &controller->limits, err) < 0)
        return -1;
    log_debug("deleted", LOG_TEXT("resource", target->resource->plural),
              LOG_TEXT("namespace", target->namespace), LOG_TEXT("name", target->name));
    return 0;
}

bool write_was_stale(const struct error *err)
{
    return err->code == KUBE_CONFLICT || err->code == KUBE_NOT_FOUND;
}

void write_note_result(int result, const struct error *failure, struct error *err)
{
    if (result < 0 && !write_was_stale(failure))
        *err = *failure;
}
