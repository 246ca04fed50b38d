/* What a node says of its files in an FpgaDevice's status. */
#include "listing.h"
#include "state.h"
#include "wants.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/bitstream_report.h>

uint64_t delivery_description_version(struct delivery *delivery)
{
    bool is_ready = kube_informer_ready(delivery->informer, &(struct error){ 0 }) == 0;

    return 2 * delivery->description_changes + is_ready;
}

/* Until a restarted agent has looked at the file, what it said before stands. */
static json_t *describe_one(struct delivery *delivery, const struct declaration *declaration,
                            const struct rollout_build *build, const json_t *before)
{
    const struct progress progress = delivery_progress(delivery, declaration->interface_id, build);

    if (progress.state)
        return bitstream_report_to_json(declaration->name, build->sha256, progress.state,
                                        progress.problem.text);
    for (size_t i = 0; i < json_array_size(before); i++) {
        json_t *entry = json_array_get(before, i);

        if (text_equal(JSON_TEXT_AT(entry, "name"), declaration->name) &&
            text_equal(JSON_TEXT_AT(entry, "sha256"), build->sha256))
            return json_incref(entry);
    }
    return NULL;
}

json_t *delivery_describe(struct delivery *delivery, const char *interface_id, json_t *before)
{
    struct error ignored = { 0 };

    if (kube_informer_ready(delivery->informer, &ignored) < 0)
        return json_incref(before);

    AUTO_DECLARATIONS struct declarations declared =
        declarations_find(delivery->informer, interface_id, NULL);
    json_auto_t *entries = json_array();

    for (size_t i = 0; i < declared.count; i++) {
        const struct declaration *declaration = &declared.items[i];
        const struct rollout rollout = rollout_of(declaration, NULL);

        for (size_t j = 0; j < rollout.count && wants_bitstream(&declared, i); j++)
            json_array_append_new(entries,
                                  describe_one(delivery, declaration, &rollout.builds[j], before));
    }
    return json_array_size(entries) > 0 ? STEAL(entries) : NULL;
}

json_t *delivery_describe_store(struct delivery *delivery, const char *interface_id, json_t *before)
{
    LOCK_SCOPE(&delivery->lock);
    const struct listing *listing = map_get(&delivery->interfaces, interface_id);

    return listing && listing->is_made ? json_deep_copy(listing->store_ids) : json_incref(before);
}
