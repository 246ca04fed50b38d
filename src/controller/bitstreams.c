/* Sums up what the agents report of files: into the survey, and each Bitstream's status. */
#include "bitstream_status.h"
#include "jobs.h"
#include "writes.h"

#include <kubefpga/base/clock.h>

int survey_reconcile(const char *key, void *context, struct error *err)
{
    const struct controller *controller = context;

    (void)key, (void)err;
    if (jobs_await_cache(controller, JOB_SURVEY, controller->bitstreams))
        return 0;

    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(controller->bitstreams, NULL, NULL);
    fleet_survey_again(controller->fleet, &declared);
    return 0;
}

int bitstreams_reconcile(const char *key, void *context, struct error *err)
{
    const struct controller *controller = context;
    int result = 0;

    (void)key;
    if (jobs_await_cache(controller, JOB_BITSTREAMS, controller->bitstreams))
        return 0;

    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(controller->bitstreams, NULL, NULL);
    if (declared.count == 0)
        return 0;

    AUTO_FLEET_VIEW struct fleet_view fleet = fleet_view(controller->fleet, NULL);
    for (size_t i = 0; i < declared.count; i++) {
        const json_t *object = declared.items[i].object;
        json_auto_t *wanted =
            bitstream_status(&declared, i, fleet.nodes, fleet.count, clock_wall_us());
        struct error failure = { 0 };

        if (ensure_status(controller, &kube_bitstreams, "Bitstream", object, wanted, &failure) <
                0 &&
            !write_was_stale(&failure)) {
            *err = failure;
            result = -1;
        }
    }
    return result;
}
