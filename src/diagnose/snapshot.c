#include <kubefpga/diagnose/snapshot.h>

#include <kubefpga/objects/dra.h>
#include <kubefpga/objects/mapping_watch.h>
#include <kubefpga/objects/tuning_watch.h>

const struct kube_resource kube_core_events = { "v1", "events" };
const struct kube_target our_slices = {
    &kube_resource_slices,
    .field_selector = "spec.driver=" DRA_DRIVER,
};

struct gathering {
    json_t *items;
    bool (*keep)(const json_t *object);
};

void seen_get(struct seen *seen, struct kube_client *client, const struct kube_target *target)
{
    seen->value = kube_get(client, target, NULL, &seen->failure);
}

/* Its images are most of a Node's memory, and of no use here. */
static int gather(json_t *object, void *context, struct error *err)
{
    const struct gathering *gathering = context;

    (void)err;
    json_object_del(JSON_AT(object, "status"), "images");
    if (!gathering->keep || gathering->keep(object))
        json_array_append(gathering->items, object);
    return 0;
}

int seen_visit_each(struct kube_client *client, const struct kube_target *target, const char *field,
                    json_t *values, kube_object_visitor *visit, void *context, struct error *err)
{
    const char *value;
    const json_t *unused;

    if (!values)
        return kube_list(client, target, visit, context, NULL, err);
    json_object_foreach (values, value, unused) {
        AUTO_FREE char *selector = xasprintf("%s=%s", field, value);
        struct kube_target some = *target;

        some.field_selector = selector;
        if (kube_list(client, &some, visit, context, NULL, err) < 0)
            return -1;
    }
    return 0;
}

void seen_list_each(struct seen *seen, struct kube_client *client, const struct kube_target *target,
                    const char *field, json_t *values, bool (*keep)(const json_t *object))
{
    json_auto_t *items = json_array();
    struct gathering gathering = { items, keep };

    if (seen_visit_each(client, target, field, values, gather, &gathering, &seen->failure) == 0)
        seen->value = STEAL(items);
}

void seen_list_some(struct seen *seen, struct kube_client *client, const struct kube_target *target,
                    bool (*keep)(const json_t *object))
{
    seen_list_each(seen, client, target, NULL, NULL, keep);
}

void seen_list(struct seen *seen, struct kube_client *client, const struct kube_target *target)
{
    seen_list_some(seen, client, target, NULL);
}

json_t *seen_only(const char *value)
{
    json_t *values = value[0] ? json_object() : NULL;

    json_object_set_new_nocheck(values, value, json_true());
    return values;
}

int64_t seen_list_first(struct seen *seen, struct kube_client *client,
                        const struct kube_target *target, unsigned limit)
{
    json_auto_t *items = json_array();
    struct gathering gathering = { .items = items };
    int64_t remaining = kube_list_first(client, target, limit, gather, &gathering, &seen->failure);

    if (remaining >= 0)
        seen->value = STEAL(items);
    return remaining;
}

static void list_mappings(struct seen *seen, struct kube_client *client, const char *namespace,
                          const struct pick_field *fields)
{
    json_auto_t *all = json_array();

    for (size_t kind = 0; kind < MAPPING_KINDS; kind++) {
        const struct kube_target target = { &mapping_resources[kind], namespace,
                                            .fields = { fields } };
        AUTO_SEEN struct seen some = { 0 };

        seen_list(&some, client, &target);
        if (!some.value)
            seen->failure = some.failure;
        if (!some.value && kind != MAPPING_FPGA_FUNCTION)
            return;
        JSON_EACH (mapping, some.value)
            json_object_set_new(mapping, "kind", json_string(mapping_kind_name(kind)));
        json_array_extend(all, some.value);
    }
    seen->value = STEAL(all);
}

void seen_list_mappings(struct seen *seen, struct kube_client *client, const char *namespace)
{
    list_mappings(seen, client, namespace, NULL);
}

void seen_list_mapping_specs(struct seen *seen, struct kube_client *client, const char *namespace)
{
    static const struct pick_field spec[] = { { PICK_KEY("spec"), .type = PICK_ANY }, { 0 } };

    list_mappings(seen, client, namespace, spec);
}

void seen_list_tunings(struct seen *seen, struct kube_client *client, const char *namespace)
{
    static const struct pick_field status[] = { { PICK_KEY("status"), .type = PICK_ANY }, { 0 } };

    seen_list(seen, client,
              &(struct kube_target){ &kube_kernel_tunings, namespace, .fields = { status } });
}

void seen_list_events(struct seen *seen, struct kube_client *client, const json_t *object)
{
    AUTO_FREE char *selector =
        xasprintf("involvedObject.uid=%s", JSON_TEXT_AT(object, "metadata", "uid"));
    const struct kube_target target = {
        &kube_core_events,
        .namespace = OBJECT_NAMESPACE(object),
        .field_selector = selector,
    };

    seen_list(seen, client, &target);
}

const char *seen_why_not(const struct seen *seen)
{
    return seen->failure.code == KUBE_FORBIDDEN ? "forbidden" : seen->failure.text;
}

void seen_release(struct seen *seen)
{
    json_decref(STEAL(seen->value));
}
