/* Every name here is exact, since other software shares fpga.intel.com and may share prefixes. */
#include <kubefpga/diagnose/cleanup.h>

#include "reading.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/objects/dra.h>
#include <kubefpga/objects/labels.h>
#include <kubefpga/pki/pki.h>

#include <poll.h>

enum {
    POD_POLL_MS = 500,
    NODE_ATTEMPTS = 5,
};

struct sweep {
    struct kube_client *client;
    const struct cleanup_options *options;
    size_t failures;
};

json_t *cleanup_node_patch(const json_t *node)
{
    json_t *labels = JSON_AT(node, "metadata", "labels");
    const json_t *taints = JSON_AT(node, "spec", "taints");
    json_auto_t *removed_labels = json_object();
    json_auto_t *kept_taints = json_array();
    const char *key;
    json_t *value;

    json_object_foreach (labels, key, value) {
        if (label_is_ours(key))
            json_object_set_new(removed_labels, key, json_null());
    }
    JSON_EACH (taint, taints) {
        if (!text_equal(JSON_TEXT_AT(taint, "key"), TAINT_REPROGRAMMING))
            json_array_append(kept_taints, taint);
    }

    /* A merge patch replaces the whole list of taints, so nobody may have changed it meanwhile. */
    if (json_array_size(kept_taints) < json_array_size(taints))
        return json_pack("{s:{s:O, s:s}, s:{s:O}}", "metadata", "labels", removed_labels,
                         "resourceVersion", JSON_TEXT_AT(node, "metadata", "resourceVersion"),
                         "spec", "taints", kept_taints);
    if (json_object_size(removed_labels) > 0)
        return json_pack("{s:{s:O}}", "metadata", "labels", removed_labels);
    return NULL;
}

/* What is not there, or whose CRD is not, needs no removing. */
static void note_failure(struct sweep *sweep, const struct error *why)
{
    if (why->code == KUBE_NOT_FOUND)
        return;
    sweep->failures++;
    sweep->options->failed(why);
}

static void remove_object(struct sweep *sweep, const struct kube_resource *resource,
                          const json_t *object)
{
    const char *namespace = OBJECT_NAMESPACE(object);
    const struct kube_target target = { resource, namespace, .name = OBJECT_NAME(object) };
    AUTO_FREE char *what =
        xasprintf("%s %s%s%s", resource->plural, namespace, namespace[0] ? "/" : "", target.name);
    struct error err = { 0 };

    if (!sweep->options->dry_run && kube_delete(sweep->client, &target, NULL, NULL, &err) < 0)
        note_failure(sweep, &err);
    else
        sweep->options->removed(what, sweep->options);
}

static void remove_listed(struct sweep *sweep, const struct kube_target *target,
                          bool (*is_ours)(const json_t *object))
{
    AUTO_SEEN struct seen objects = { 0 };

    seen_list_some(&objects, sweep->client, target, is_ours);
    if (!objects.value)
        note_failure(sweep, &objects.failure);
    JSON_EACH (object, objects.value)
        remove_object(sweep, target->resource, object);
}

static void remove_named(struct sweep *sweep, struct kube_target target,
                         bool (*is_ours)(const json_t *object))
{
    AUTO_SEEN struct seen object = { 0 };

    seen_get(&object, sweep->client, &target);
    if (!object.value)
        note_failure(sweep, &object.failure);
    else if (!is_ours || is_ours(object.value))
        remove_object(sweep, target.resource, object.value);
}

static bool has_only_our_webhooks(const json_t *configuration)
{
    JSON_EACH (webhook, JSON_AT(configuration, "webhooks")) {
        if (!install_is_our_entry(webhook))
            return false;
    }
    return json_array_size(JSON_AT(configuration, "webhooks")) > 0;
}

/* Nothing else remembers through a reboot whose data a card's memory has. */
static void remove_devices(struct sweep *sweep)
{
    AUTO_SEEN struct seen devices = { 0 };

    seen_list(&devices, sweep->client, &(struct kube_target){ .resource = &kube_fpga_devices });
    if (!devices.value)
        note_failure(sweep, &devices.failure);
    JSON_EACH (object, devices.value) {
        AUTO(device_free) struct device *device = device_from_json(object);

        if (device->reserved_at[0]) {
            AUTO_FREE char *what =
                xasprintf("fpgadevices %s, whose card's memory has data of namespace %s",
                          device->name, device->reserved_for);

            sweep->options->kept(what);
        } else {
            remove_object(sweep, &kube_fpga_devices, object);
        }
    }
}

/* Running pods keep their claims, which are their own. */
static void remove_what_claims_need(struct sweep *sweep)
{
    const struct kube_resource *const kinds[] = { &kube_resource_claim_templates,
                                                  &kube_device_classes };
    struct kube_target target = {
        .label_selector = LABEL_MANAGED_BY "=" MANAGED_BY_CONTROLLER,
        .metadata_only = true,
    };

    remove_listed(sweep, &our_slices, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        target.resource = kinds[i];
        remove_listed(sweep, &target, NULL);
    }
}

/* The caller frees it. */
static char *secret_text(const json_t *secret, const char *key)
{
    AUTO_BUFFER struct buffer bytes = { 0 };

    text_base64_decode(JSON_TEXT_AT(secret, "data", key), &bytes);
    return xstrdup(buffer_text(&bytes));
}

/* The label is not enough: a user may have put a CA of their own into the Secret that we made. */
static bool was_made_by_webhook(const json_t *secret)
{
    const char *maker = JSON_TEXT_AT(secret, "metadata", "labels", "app.kubernetes.io/managed-by");
    AUTO_FREE char *certificate = secret_text(secret, "ca.crt");
    AUTO_FREE char *key = secret_text(secret, "ca.key");
    AUTO_FREE char *others = pki_bundle_without_own(certificate, INT64_MAX);
    AUTO(pki_pair_free)
    struct pki_pair *authority = pki_authority_parse(certificate, key, &(struct error){ 0 });

    text_trim(others);
    return text_equal(maker, "kubefpga") && json_object_size(JSON_AT(secret, "data")) == 2 &&
           authority && authority->is_own && !others[0];
}

static bool node_is_marked(const json_t *node)
{
    json_auto_t *patch = cleanup_node_patch(node);

    return patch != NULL;
}

static int unmark_node(const struct sweep *sweep, json_t *listed, struct error *err)
{
    const struct kube_target target = { &kube_nodes, .name = OBJECT_NAME(listed) };
    json_auto_t *node = json_incref(listed);

    for (int attempt = 0; node && attempt < NODE_ATTEMPTS; attempt++) {
        json_auto_t *patch = cleanup_node_patch(node);

        if (!patch || sweep->options->dry_run)
            return 0;

        json_auto_t *written = kube_merge_patch(sweep->client, &target, patch, NULL, err);
        if (written || err->code != KUBE_CONFLICT)
            return written ? 0 : -1;
        json_decref(node);
        node = kube_get(sweep->client, &target, NULL, err);
    }
    return -1;
}

static void unmark_nodes(struct sweep *sweep)
{
    AUTO_SEEN struct seen nodes = { 0 };

    seen_list_some(&nodes, sweep->client, &(struct kube_target){ .resource = &kube_nodes },
                   node_is_marked);
    if (!nodes.value)
        note_failure(sweep, &nodes.failure);
    JSON_EACH (node, nodes.value) {
        AUTO_FREE char *what = xasprintf("kubefpga's labels and taint from %s", OBJECT_NAME(node));
        struct error err = { 0 };

        if (unmark_node(sweep, node, &err) < 0)
            note_failure(sweep, &err);
        else
            sweep->options->removed(what, sweep->options);
    }
}

static bool is_test_pod(const json_t *pod)
{
    return text_equal(install_component_of(pod), "check");
}

/* The first daemon's object among these, or with `lasting` the first that is not being deleted. */
static const json_t *find_daemon(const struct seen *objects, bool lasting)
{
    JSON_EACH (object, objects->value) {
        if (!is_test_pod(object) && !(lasting && JSON_AT(object, "metadata", "deletionTimestamp")))
            return object;
    }
    return NULL;
}

/* Returns 1 while a daemon's pod is left, and then 0. With `late`, one being deleted is not. */
static int look_for_daemons(const struct sweep *sweep, bool late, struct error *err)
{
    AUTO_INSTALL struct install install = { 0 };

    install_fetch(&install, sweep->client);
    const struct seen *parts[] = { &install.deployments, &install.daemon_sets, &install.pods };

    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        const json_t *daemon = find_daemon(parts[i], true);

        if (!parts[i]->value) {
            *err = parts[i]->failure;
            return error_wrap(err, "cannot tell whether kubefpga is still installed");
        }
        if (daemon && (late || parts[i] != &install.pods))
            return error_set(err,
                             "kubefpga is still installed (%s/%s), so nothing was removed; run "
                             "helm uninstall first",
                             OBJECT_NAMESPACE(daemon), OBJECT_NAME(daemon));
    }
    return !late && find_daemon(&install.pods, false);
}

/* A daemon that is ending could put back what was removed. A pod on a dead node never ends. */
static int await_daemons(const struct sweep *sweep, struct error *err)
{
    int64_t deadline_ms = clock_monotonic_ms() + sweep->options->wait_ms;
    int left;

    while ((left = look_for_daemons(sweep, clock_monotonic_ms() >= deadline_ms, err)) > 0)
        poll(NULL, 0, POD_POLL_MS);
    return left;
}

int cleanup_run(struct kube_client *client, const struct cleanup_options *options,
                struct error *err)
{
    const char *namespace = options->namespace;
    struct sweep sweep = { .client = client, .options = options };

    if (await_daemons(&sweep, err) < 0)
        return -1;
    remove_listed(&sweep, &(struct kube_target){ .resource = &kube_webhook_configurations },
                  has_only_our_webhooks);
    unmark_nodes(&sweep);
    remove_devices(&sweep);
    remove_what_claims_need(&sweep);
    remove_named(&sweep,
                 (struct kube_target){ &kube_secrets, namespace, .name = options->tls_secret },
                 was_made_by_webhook);
    remove_named(&sweep, (struct kube_target){ &kube_leases, namespace, .name = CONTROLLER_LEASE },
                 NULL);
    remove_listed(&sweep, &(struct kube_target){ &kube_pods, namespace, .metadata_only = true },
                  is_test_pod);
    if (sweep.failures > 0)
        return error_set(err, "%zu step(s) failed; it is safe to run this again", sweep.failures);
    return 0;
}
