/*
 * Keeps a DeviceClass for each name that pods can claim, and in each namespace the templates of its
 * names. That for one port is there as long as its mapping, since Kubernetes waits ever longer for
 * a missing one. Any template, and its class, stays while a pod that has no node yet names it.
 * An Alveo shell has its class while a card has that shell, and templates only for such pods.
 *
 * The caches start only on a leader, and once the cluster is known to have these kinds.
 */
#include "class_plan.h"
#include "fleet.h"
#include "pods.h"
#include "renewal.h"
#include "writes.h"

#include <kubefpga/base/shared_text.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/dra.h>
#include <kubefpga/objects/labels.h>

#include <openssl/sha.h>

#define BY_NAMESPACE "namespace"

enum {
    SYNC_POLL_MS = 50
};

struct classes {
    struct kube_informer *classes;
    struct kube_informer *templates;
    struct kube_informer *waiting_claims;
    pthread_mutex_t lock;
    json_t *cards; /* see class_plan_count_ports(); NULL until the caches are full */
};

struct spec_digest {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
};

/* A class or a template that has one of our names, whoever made it. */
struct kept {
    const char *namespace;
    const char *name;
    const char *mapping;
    struct spec_digest spec;
    bool is_labelled;
    bool has_finalizers;
    bool is_ending;
};

static struct spec_digest digest_of_spec(const json_t *object)
{
    AUTO_FREE char *text = json_dumps(JSON_AT(object, "spec"), JSON_COMPACT | JSON_SORT_KEYS);
    struct spec_digest digest;

    SHA256((const unsigned char *)text, text ? strlen(text) : 0, digest.bytes);
    return digest;
}

static void *compact_kept(json_t *object, void *context)
{
    const json_t *metadata = JSON_AT(object, "metadata");
    const char *namespace = JSON_TEXT_AT(metadata, "namespace");
    const char *name = JSON_TEXT_AT(metadata, "name");
    struct object_name mapping =
        namespace[0] ? claim_template_mapping(name, NULL) : claim_class_mapping(name);

    (void)context;
    if (!mapping.text[0])
        return NULL;

    struct kept *kept = xmalloc(sizeof *kept);
    *kept = (struct kept){
        .namespace = text_share(namespace),
        .name = text_share(name),
        .mapping = text_share(mapping.text),
        .spec = digest_of_spec(object),
        .is_labelled =
            text_equal(JSON_TEXT_AT(metadata, "labels", LABEL_MANAGED_BY), MANAGED_BY_CONTROLLER),
        .has_finalizers = json_array_size(JSON_AT(metadata, "finalizers")) > 0,
        .is_ending = JSON_AT(metadata, "deletionTimestamp") != NULL,
    };
    return kept;
}

static void free_kept(void *item)
{
    struct kept *kept = item;

    text_unshare(kept->namespace);
    text_unshare(kept->name);
    text_unshare(kept->mapping);
    free(kept);
}

static const char *namespace_of_kept(const void *kept)
{
    return ((const struct kept *)kept)->namespace;
}

static void on_class_change(const char *name, const void *before, const void *after,
                            void *controller)
{
    (void)name, (void)before, (void)after;
    jobs_notify(controller, CHANGED_CLASS, NULL);
}

static void on_template_change(const char *key, const void *before, const void *after,
                               void *controller)
{
    (void)key;
    jobs_run_again(controller, JOB_TEMPLATES, namespace_of_kept(after ?: before), 0);
    jobs_notify(controller, CHANGED_CLASS, NULL);
}

static void start_caches(struct controller *controller)
{
    struct kube_informer_options kept = {
        .target = { &kube_device_classes, .keeps_unreadable = true },
        .compact = compact_kept,
        .free_item = free_kept,
        .indexes = { { BY_NAMESPACE, namespace_of_kept } },
        .changed = on_class_change,
        .context = controller,
    };

    controller->classes->classes = kube_informer_start(controller->client, &kept);
    kept.target.resource = &kube_resource_claim_templates;
    kept.changed = on_template_change;
    controller->classes->templates = kube_informer_start(controller->client, &kept);
    controller->classes->waiting_claims = renewal_watch(controller);
}

struct classes *classes_new(void)
{
    struct classes *classes = xmalloc(sizeof *classes);

    *classes = (struct classes){ .lock = PTHREAD_MUTEX_INITIALIZER };
    return classes;
}

void classes_free(struct classes *classes)
{
    kube_informer_stop(classes->waiting_claims);
    kube_informer_stop(classes->templates);
    kube_informer_stop(classes->classes);
    json_decref(classes->cards);
    free(classes);
}

/* A team's finalizer would keep its own template in the place of ours. */
static int remove_kept(const struct controller *controller, const struct kube_resource *resource,
                       const struct kube_cached *cached, struct error *err)
{
    const struct kept *kept = cached->item;
    const struct kube_target target = { resource, kept->namespace, kept->name,
                                        .metadata_only = true };

    if (!kept->is_ending)
        return write_deletion(controller, &target, cached->version, err);
    if (!kept->has_finalizers)
        return 0;

    json_auto_t *patch =
        json_pack("{s:{s:s, s:n}}", "metadata", "resourceVersion", cached->version, "finalizers");
    json_auto_t *written =
        kube_merge_patch(controller->client, &target, patch, &controller->limits, err);
    return written ? 0 : -1;
}

/* A template cannot be changed, so one that differs is deleted, which brings another pass. */
static int ensure(const struct controller *controller, const struct kube_resource *resource,
                  const char *namespace, const json_t *wanted, struct error *err)
{
    struct classes *classes = controller->classes;
    AUTO_FREE char *key = xasprintf("%s%s%s", namespace, namespace[0] ? "/" : "",
                                    JSON_TEXT_AT(wanted, "metadata", "name"));
    AUTO(kube_cached_release)
    struct kube_cached *cached =
        kube_informer_get(namespace[0] ? classes->templates : classes->classes, key);

    if (!cached) {
        const struct kube_target target = { resource, .namespace = namespace };
        json_auto_t *created =
            kube_create(controller->client, &target, wanted, &controller->limits, err);

        return created ? 0 : -1;
    }

    const struct kept *kept = cached->item;
    struct spec_digest spec = digest_of_spec(wanted);
    if (kept->is_labelled && !kept->is_ending && memcmp(&kept->spec, &spec, sizeof spec) == 0)
        return 0;
    return remove_kept(controller, resource, cached, err);
}

/* One object's trouble does not hold up the others. */
struct pass {
    const struct controller *controller;
    const json_t *cards;
    struct map wanted; /* a set of names */
    struct error *err;
};

static void want(struct pass *pass, const char *name)
{
    map_put(&pass->wanted, name, pass);
}

static void remove_unwanted(struct pass *pass, const struct kube_resource *resource,
                            const struct kube_items *present, bool by_mapping)
{
    for (size_t i = 0; i < present->count; i++) {
        const struct kept *kept = present->items[i];
        struct error failure = { 0 };

        if (kept->is_labelled && !map_get(&pass->wanted, by_mapping ? kept->mapping : kept->name))
            write_note_result(remove_kept(pass->controller, resource, present->cached[i], &failure),
                              &failure, pass->err);
    }
}

static void ensure_class(const char *mapping, void *unused, void *context)
{
    struct pass *pass = context;
    json_auto_t *wanted = class_plan_class(mapping);
    struct error failure = { 0 };

    (void)unused;
    write_note_result(ensure(pass->controller, &kube_device_classes, "", wanted, &failure),
                      &failure, pass->err);
}

/* The class comes first, so that the scheduler never sets a claim aside for want of it. */
static void ensure_template(struct pass *pass, const struct catalog_view *view, const char *name,
                            unsigned units)
{
    const struct controller *controller = pass->controller;
    AUTO(mapping_release) struct mapping *mapping = catalog_view_get(view, name);
    struct object_name template_name = claim_template_name(name, units);
    struct error failure = { 0 };

    if (map_get(&pass->wanted, template_name.text))
        return;
    want(pass, template_name.text);
    if (!mapping)
        return;

    json_auto_t *wanted = class_plan_template(name, units, class_plan_sizes(mapping, pass->cards));
    AUTO(kube_cached_release)
    struct kube_cached *class =
        kube_informer_get(controller->classes->classes, claim_class_name(name).text);
    /* Any pod can name a shell, so only a card brings that class about. */
    if (!class && mapping->kind != MAPPING_SHELL)
        ensure_class(name, NULL, pass);
    write_note_result(
        ensure(controller, &kube_resource_claim_templates, view->namespace, wanted, &failure),
        &failure, pass->err);
}

static void ensure_templates_of_pods(struct pass *pass, const struct catalog_view *view)
{
    AUTO_ITEMS struct kube_items pods = pods_unplaced(pass->controller->pods, view->namespace);

    for (size_t i = 0; i < pods.count; i++) {
        const struct pod_demand *demand = ((const struct watched_pod *)pods.items[i])->demand;

        for (size_t j = 0; j < demand->claim_count; j++)
            ensure_template(pass, view, demand->claims[j].mapping, demand->claims[j].units);
    }
}

/* A copy, or NULL until the caches are full. */
static json_t *cards_of(struct classes *classes)
{
    LOCK_SCOPE(&classes->lock);
    return json_deep_copy(classes->cards);
}

static void queue_view(const struct catalog_view *view, void *queue)
{
    kube_queue_add(queue, view->namespace);
}

static void queue_every_namespace(const struct controller *controller)
{
    AUTO_ITEMS struct kube_items templates = kube_informer_list(controller->classes->templates);

    catalog_each(controller->catalog, queue_view, controller->queues[JOB_TEMPLATES]);
    for (size_t i = 0; i < templates.count; i++)
        kube_queue_add(controller->queues[JOB_TEMPLATES], namespace_of_kept(templates.items[i]));
}

int templates_reconcile(const char *namespace, void *context, struct error *err)
{
    const struct controller *controller = context;
    json_auto_t *cards = cards_of(controller->classes);

    if (!cards)
        return 0;
    if (text_equal(namespace, EVERY_NAMESPACE)) {
        queue_every_namespace(controller);
        return 0;
    }

    struct pass pass = { controller, .cards = cards, .err = err };
    AUTO(catalog_view_release)
    struct catalog_view *view = catalog_view(controller->catalog, namespace);
    AUTO_ITEMS struct kube_items present =
        kube_informer_find(controller->classes->templates, BY_NAMESPACE, namespace);

    ensure_templates_of_pods(&pass, view);
    for (size_t i = 0; i < view->count; i++) {
        if (class_plan_covers(view->mappings[i], controller->options->claims))
            ensure_template(&pass, view, view->mappings[i]->name, 1);
    }
    remove_unwanted(&pass, &kube_resource_claim_templates, &present, false);
    map_clear(&pass.wanted, NULL);
    return renewal_reconcile(controller, controller->classes->waiting_claims, view, cards, err);
}

/* Returns whether that is news. */
static bool count_ports(const struct controller *controller)
{
    AUTO_FLEET_VIEW struct fleet_view fleet = fleet_view(controller->fleet, NULL);
    struct classes *classes = controller->classes;
    json_t *cards = json_object();

    for (size_t i = 0; i < fleet.count; i++)
        class_plan_count_ports(cards, fleet.nodes[i].devices, fleet.nodes[i].count);

    LOCK_SCOPE(&classes->lock);
    json_auto_t *before = classes->cards;
    classes->cards = cards;
    return !json_equal(before, cards);
}

static void want_mapped(const struct catalog_view *view, void *context)
{
    struct pass *pass = context;

    for (size_t i = 0; i < view->count; i++) {
        if (class_plan_covers(view->mappings[i], pass->controller->options->claims))
            want(pass, view->mappings[i]->name);
    }
}

static void want_shells(struct pass *pass)
{
    AUTO_FLEET_VIEW struct fleet_view fleet = fleet_view(pass->controller->fleet, NULL);

    for (const struct fleet_node *node = fleet.nodes; node < fleet.nodes + fleet.count; node++) {
        for (size_t i = 0; i < node->count; i++) {
            struct shell shell = { "" };

            if (TEXT_COPY(shell.text, node->devices[i]->shell) && shell.text[0])
                want(pass, shell_mapping_name(shell).text);
        }
    }
}

static bool caches_are_full(const struct classes *classes)
{
    struct error why_not = { 0 };

    return kube_informer_ready(classes->classes, &why_not) == 0 &&
           kube_informer_ready(classes->templates, &why_not) == 0 &&
           kube_informer_ready(classes->waiting_claims, &why_not) == 0;
}

int classes_reconcile(const char *key, void *context, struct error *err)
{
    struct controller *controller = context;
    struct classes *classes = controller->classes;
    struct pass pass = { controller, .err = err };

    if (mapping_watch_claim_api(controller->mappings) != CLAIM_API_SERVED)
        return 0;
    if (!classes->classes)
        start_caches(controller);
    if (!caches_are_full(classes)) {
        jobs_run_again(controller, JOB_CLASSES, key, SYNC_POLL_MS);
        return 0;
    }
    if (count_ports(controller))
        queue_every_namespace(controller);

    AUTO_ITEMS struct kube_items present = kube_informer_list(classes->classes);
    AUTO_ITEMS struct kube_items templates = kube_informer_list(classes->templates);
    catalog_each(controller->catalog, want_mapped, &pass);
    if (controller->options->shells.is_on)
        want_shells(&pass);
    map_each(&pass.wanted, ensure_class, &pass);

    /* Anybody can label a template, so one keeps a class but never brings it about. */
    for (size_t i = 0; i < templates.count; i++) {
        const struct kept *kept = templates.items[i];

        if (kept->is_labelled)
            want(&pass, kept->mapping);
    }
    remove_unwanted(&pass, &kube_device_classes, &present, true);
    map_clear(&pass.wanted, NULL);
    return err->text[0] ? -1 : 0;
}
