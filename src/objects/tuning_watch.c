#include <kubefpga/objects/tuning_watch.h>

#include <kubefpga/kube/informer.h>

#include <string.h>

struct tuning_watch {
    struct kube_informer *informer;
    _Atomic bool was_refused;
};

static const struct kube_resource kernel_tunings = { TUNING_API_VERSION, "kerneltunings" };

static void *compact(json_t *object, void *context)
{
    (void)context;
    return tuning_from_json(object, NULL);
}

static void free_item(void *tuning)
{
    tuning_release(tuning);
}

static void on_change(const char *key, const void *before, const void *after, void *catalog)
{
    AUTO_FREE char *namespace = xstrndup(key, strcspn(key, "/"));

    if (after)
        tuning_catalog_put(catalog, namespace, tuning_retain((struct tuning *)after));
    else
        tuning_catalog_remove(catalog, namespace, ((const struct tuning *)before)->name);
}

struct tuning_watch *tuning_watch_start(struct kube_client *client, struct tuning_catalog *catalog)
{
    struct tuning_watch *watch = xcalloc(1, sizeof *watch);
    const struct kube_informer_options options = {
        .target = { .resource = &kernel_tunings },
        .compact = compact,
        .free_item = free_item,
        .changed = on_change,
        .context = catalog,
    };

    watch->informer = kube_informer_start(client, &options);
    return watch;
}

void tuning_watch_stop(struct tuning_watch *watch)
{
    if (!watch)
        return;
    kube_informer_stop(watch->informer);
    free(watch);
}

int tuning_watch_ready(struct tuning_watch *watch, struct error *why_not)
{
    if (watch->was_refused || kube_informer_ready(watch->informer, why_not) == 0)
        return 0;
    if (why_not->code != KUBE_NOT_FOUND && why_not->code != KUBE_FORBIDDEN)
        return -1;
    watch->was_refused = true;
    return 0;
}
