/* Kubelet takes a pod up again as soon as one of its annotations changes. */
#include "parts.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kube/queue.h>

/* The chart's policy lets an agent change this of a pod, and nothing else. */
#define ANNOTATION_RETRIED_AT "kubefpga.io/retried-at"

enum {
    OUTAGE_RETRY_MS = 2000 /* a pod waits, so this does not grow as the queue's backoff would */
};

struct nudger {
    const struct node *node;
    struct pods *pods;
    struct kube_queue *queue; /* of claims, as "namespace/name" */
};

static int annotate(const struct node *node, const struct owner *pod, struct error *err)
{
    const struct kube_target target = { &kube_pods, pod->namespace, pod->pod, .metadata_only = true,
                                        .fields = { kube_identity_fields } };
    const struct kube_limits limits = { REQUEST_TIMEOUT_MS, node->stop };
    json_auto_t *patch =
        json_pack("{s:{s:{s:s}}}", "metadata", "annotations", ANNOTATION_RETRIED_AT,
                  clock_format_micros(clock_wall_us()).text);
    json_auto_t *patched = kube_merge_patch(node->client, &target, patch, &limits, err);

    if (patched || err->code == KUBE_NOT_FOUND)
        return 0;
    if (err->code == 0 || err->code == KUBE_TOO_MANY_REQUESTS || err->code >= KUBE_SERVER_ERROR)
        return -1;
    log_warning("cannot annotate the pod, so kubelet tries it again only after a minute",
                LOG_TEXT("namespace", pod->namespace), LOG_TEXT("pod", pod->pod), LOG_ERROR(err));
    return 0;
}

static int reconcile(const char *key, void *context, struct error *err)
{
    const struct nudger *nudger = context;
    AUTO_FREE char *namespace = xstrndup(key, strcspn(key, "/"));
    const char *claim_name = key + strlen(namespace) + 1;
    AUTO_ITEMS struct kube_items all = pods_find(nudger->pods, NULL);

    for (size_t i = 0; i < all.count; i++) {
        const struct pod *pod = all.items[i];

        if (pod->terminal || pod->is_being_deleted ||
            !pod_names_claim(pod, namespace, claim_name) ||
            annotate(nudger->node, &pod->identity, err) == 0)
            continue;
        if (!kube_is_outage(err))
            return -1;
        kube_queue_add_after(nudger->queue, key, OUTAGE_RETRY_MS);
        break;
    }
    return 0;
}

struct nudger *nudger_start(const struct node *node, struct pods *pods)
{
    struct nudger *nudger = xmalloc(sizeof *nudger);

    *nudger = (struct nudger){ node, pods, kube_queue_new("nudges") };
    kube_queue_start(nudger->queue, 1, reconcile, nudger);
    return nudger;
}

void nudger_stop(struct nudger *nudger)
{
    kube_queue_free(nudger->queue);
    free(nudger);
}

void nudge_after(struct nudger *nudger, const char *namespace, const char *claim_name,
                 int64_t delay_ms)
{
    AUTO_FREE char *key = xasprintf("%s/%s", namespace, claim_name);

    kube_queue_add_after(nudger->queue, key, delay_ms);
}
