/* Says in each KernelTuning's status whether containers get it, by the webhook's rules. */
#include "jobs.h"
#include "writes.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/tuning_verdict.h>
#include <kubefpga/objects/condition.h>

enum {
    WRITES_PER_NAMESPACE = 25, /* in a round, so that one team's flood holds up no other */
    RETRY_MS = 10000,
};

static bool is_current(const struct watched_tuning *watched, const struct tuning_verdict *verdict)
{
    return watched->observed_generation == watched->generation &&
           text_equal(watched->message, verdict->problem.text);
}

static int write_verdict(const struct controller *controller, const char *namespace,
                         const struct kube_cached *cached, const struct tuning_verdict *verdict,
                         struct error *err)
{
    const struct watched_tuning *watched = cached->item;
    const struct status_owner owner = { &kube_kernel_tunings, TUNING_KIND, namespace,
                                        watched->outline->name, cached->version };
    const struct condition wanted = { TUNING_CONDITION, !verdict->problem.text[0], verdict->reason,
                                      verdict->problem.text };
    json_t *condition = condition_to_json(&wanted, NULL, clock_wall_us());

    if (watched->since.text[0] && watched->accepted == wanted.holds)
        json_object_set_new(condition, "lastTransitionTime", json_string(watched->since.text));
    json_object_set_new(condition, "observedGeneration", json_integer(watched->generation));

    json_auto_t *status = json_pack("{s:[o]}", "conditions", condition);
    return write_status(controller, owner, status, err);
}

/* The watch reports each write, which starts the round that takes what this one leaves. */
int tuning_status_reconcile(const char *key, void *context, struct error *err)
{
    const struct controller *controller = context;
    AUTO_ITEMS struct kube_items tunings = tuning_watch_list(controller->tuning_watch);
    AUTO(catalog_view_release) struct catalog_view *view = NULL;
    size_t writes = 0;

    for (size_t i = 0; i < tunings.count; i++) {
        const struct kube_cached *cached = tunings.cached[i];
        const struct watched_tuning *watched = cached->item;
        AUTO_FREE char *namespace = xstrndup(cached->key, strcspn(cached->key, "/"));

        if (!view || !text_equal(view->namespace, namespace)) {
            catalog_view_release(view);
            view = catalog_view(controller->catalog, namespace);
            writes = 0;
        }
        if (writes == WRITES_PER_NAMESPACE)
            continue;

        struct tuning_verdict verdict =
            tuning_verdict(controller->tunings, watched->outline->name, view);
        if (!verdict.reason || is_current(watched, &verdict))
            continue;

        struct error failure = { 0 };
        writes++;
        if (write_verdict(controller, namespace, cached, &verdict, &failure) == 0)
            continue;
        jobs_run_again(controller, JOB_TUNINGS, key, RETRY_MS);
        if (!write_was_stale(&failure))
            *err = failure;
    }
    return err->text[0] ? -1 : 0;
}
