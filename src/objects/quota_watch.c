#include <kubefpga/objects/quota_watch.h>

#include <string.h>

static const struct kube_resource resource_quotas = { "v1", "resourcequotas" };

static void *compact(json_t *object, void *context)
{
    (void)context;
    return quota_from_json(object);
}

static void free_item(void *quota)
{
    quota_free(quota);
}

static void on_change(const char *key, const void *before, const void *after, void *catalog)
{
    AUTO_FREE char *namespace = xstrndup(key, strcspn(key, "/"));

    if (after)
        quota_catalog_put(catalog, namespace, quota_copy(after));
    else
        quota_catalog_remove(catalog, namespace, ((const struct quota *)before)->name);
}

struct kube_informer *quota_watch_start(struct kube_client *client, struct quota_catalog *catalog)
{
    const struct kube_informer_options options = {
        .target = { &resource_quotas, .fields = { kube_spec_and_status_fields } },
        .compact = compact,
        .free_item = free_item,
        .changed = on_change,
        .context = catalog,
    };

    return kube_informer_start(client, &options);
}
