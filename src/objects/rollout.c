#include <kubefpga/objects/rollout.h>

#include <kubefpga/base/text.h>

static const char *const state_names[] = {
    [ROLLOUT_PENDING] = "Pending",          [ROLLOUT_TRYING] = "Trying",
    [ROLLOUT_AWAITING_POD] = "AwaitingPod", [ROLLOUT_PROVEN] = "Proven",
    [ROLLOUT_REJECTED] = "Rejected",
};

const char *rollout_state_name(enum rollout_state state)
{
    return state_names[state];
}

static enum rollout_state declared_state(const struct declaration *declaration)
{
    const json_t *previous = JSON_AT(declaration->object, "status", "previous");
    const json_t *rollout = JSON_AT(declaration->object, "status", "rollout");

    if (text_equal(JSON_TEXT_AT(previous, "sha256"), declaration->sha256) &&
        json_is_true(JSON_AT(previous, "proven")))
        return ROLLOUT_PROVEN;
    if (!text_equal(JSON_TEXT_AT(rollout, "sha256"), declaration->sha256))
        return ROLLOUT_PENDING;
    for (size_t state = 0; state < ARRAY_SIZE(state_names); state++) {
        if (text_equal(JSON_TEXT_AT(rollout, "state"), state_names[state]))
            return (enum rollout_state)state;
    }
    return ROLLOUT_PENDING;
}

struct rollout rollout_of(const struct declaration *declaration, const char *afu_id)
{
    const json_t *status = JSON_AT(declaration->object, "status");
    const json_t *good = JSON_AT(status, "goodBuilds");
    bool has_declared = !afu_id || text_equal(afu_id, declaration->afu_id);
    struct rollout rollout = {
        .state = ROLLOUT_PROVEN,
        .trial_device = "",
        /* What is in service becomes the previous build only once the controller sees a change. */
        .spares = { JSON_TEXT_AT(status, "previous", "sha256"), JSON_TEXT_AT(status, "inService") },
    };

    if (has_declared) {
        rollout.builds[rollout.count++] =
            (struct rollout_build){ declaration->sha256, declaration->afu_id, NULL };
        rollout.state = declared_state(declaration);
    }
    if (rollout.state == ROLLOUT_TRYING)
        rollout.trial_device = JSON_TEXT_AT(status, "rollout", "device");

    for (size_t i = 0; i < json_array_size(good) && i < ROLLOUT_MAX_GOOD; i++) {
        const json_t *entry = json_array_get(good, i);
        const struct rollout_build build = { JSON_TEXT_AT(entry, "sha256"),
                                             JSON_TEXT_AT(entry, "afuId"),
                                             JSON_AT(entry, "sources") };

        if (!text_equal(JSON_TEXT_AT(entry, "interfaceId"), declaration->interface_id) ||
            (afu_id && !text_equal(afu_id, build.afu_id)))
            continue;
        if (has_declared && text_equal(build.sha256, declaration->sha256) &&
            text_equal(build.afu_id, declaration->afu_id)) {
            rollout.builds[0] = build;
            rollout.state = ROLLOUT_PROVEN;
        } else {
            rollout.builds[rollout.count++] = build;
        }
    }
    return rollout;
}

bool rollout_has_earlier(const struct rollout *rollout)
{
    return rollout->count > 1;
}

bool rollout_is_named(const struct declaration *declaration)
{
    return json_is_true(JSON_AT(declaration->object, "status", "named"));
}

const struct declaration *rollout_source(const struct declarations *declared,
                                         const char *interface_id, const char *afu_id,
                                         const char *name)
{
    const struct declaration *end = declared->items + declared->count;

    for (const struct declaration *each = declared->items; each < end; each++) {
        if ((name[0] ? text_equal(each->name, name) : text_equal(each->afu_id, afu_id)) &&
            text_equal(each->interface_id, interface_id))
            return each;
    }
    /* One that is leaving the function. Reading rollouts is slow, so this comes second. */
    for (const struct declaration *each = declared->items; each < end && !name[0]; each++) {
        if (text_equal(each->interface_id, interface_id) && rollout_of(each, afu_id).count > 0)
            return each;
    }
    return NULL;
}
