/*
 * Taints a node while one of its devices moves to another resource name, and confirms that in the
 * device's spec. docs/placement.md has the reason.
 */
#include "fleet.h"
#include "jobs.h"
#include "writes.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

enum {
    EXPIRY_CHECK_MS = 5000
};

static bool awaits_fence(const struct device *device)
{
    return device->move_requested_at[0] &&
           !text_equal(device->rare->fence.request, device->move_requested_at);
}

/* Times of this one form sort as text. */
static bool needs_taint(const struct device *device, const char *now)
{
    return awaits_fence(device) ||
           (device->move_requested_at[0] && strcmp(now, device->rare->fence.expires_at) < 0);
}

/* Reads the Node afresh: the cache may not yet show that we have just removed the taint. */
static int set_taint(const struct controller *controller, const char *name, bool wanted,
                     struct error *err)
{
    const struct kube_target target = { &kube_nodes, .name = name };
    json_auto_t *node = kube_get(controller->client, &target, &controller->limits, err);

    if (!node)
        return err->code == KUBE_NOT_FOUND ? 0 : -1;

    json_auto_t *taints = json_array();
    json_array_extend(taints, JSON_AT(node, "spec", "taints"));
    size_t index = node_find_taint(taints);
    if (wanted == (index < json_array_size(taints)))
        return 0;
    if (wanted)
        json_array_append_new(
            taints, json_pack("{s:s, s:s}", "key", TAINT_REPROGRAMMING, "effect", "NoSchedule"));
    else
        json_array_remove(taints, index);

    json_auto_t *patch =
        json_pack("{s:{s:s}, s:{s:O}}", "metadata", "resourceVersion",
                  JSON_TEXT_AT(node, "metadata", "resourceVersion"), "spec", "taints", taints);
    json_auto_t *written =
        kube_merge_patch(controller->client, &target, patch, &controller->limits, err);
    if (!written)
        return -1;
    log_info(wanted ? "tainted node" : "untainted node", LOG_TEXT("node", name));
    return 0;
}

static int update_fence(const struct controller *controller, const struct device *device,
                        struct error *err)
{
    struct timestamp expiry =
        clock_format_seconds(clock_wall_us() + DEVICE_FENCE_LIFETIME_MS * 1000LL);

    if (awaits_fence(device))
        return write_device_spec(controller, device,
                                 json_pack("{s:{s:s, s:s}}", "fence", "request",
                                           device->move_requested_at, "expiresAt", expiry.text),
                                 err);
    if (!device->move_requested_at[0] && device->rare->fence.request[0])
        return write_device_spec(controller, device, json_pack("{s:n}", "fence"), err);
    return 0;
}

int fences_reconcile(const char *name, void *context, struct error *err)
{
    const struct controller *controller = context;
    AUTO_FLEET_VIEW struct fleet_view view = fleet_view(controller->fleet, name);
    const struct fleet_node *node = &view.nodes[0];
    struct timestamp now = clock_format_seconds(clock_wall_us());
    bool tainted = node->node && node->node->tainted;
    bool wanted = false;
    bool unconfirmed = false;

    for (size_t i = 0; i < node->count; i++) {
        wanted |= needs_taint(node->devices[i], now.text);
        unconfirmed |= awaits_fence(node->devices[i]);
    }
    if ((unconfirmed || wanted != tainted) && set_taint(controller, name, wanted, err) < 0)
        return -1;
    for (size_t i = 0; i < node->count; i++) {
        if (update_fence(controller, node->devices[i], err) < 0)
            return -1;
    }
    if (wanted)
        jobs_run_again(controller, JOB_FENCES, name, EXPIRY_CHECK_MS);
    return 0;
}
