#include "wants.h"

#include <kubefpga/base/text.h>

char *wants_key(const char *interface_id, const struct rollout_build *build)
{
    return xasprintf("%s/%s/%s", interface_id, build->afu_id, build->sha256);
}

bool wants_bitstream(const struct declarations *declared, size_t index)
{
    const struct declaration *own = &declared->items[index];

    return rollout_is_named(own) ||
           text_equal(own->sha256, declarations_winner(declared, index)->sha256);
}

/* One that adds nothing is left out, so that recording a build in a status restarts no download. */
static void add_source(json_t *sources, const struct declaration *declaration,
                       const struct rollout_build *build, const json_t *source)
{
    const char *url = JSON_TEXT_AT(source, "url");
    const char *signature = JSON_TEXT_AT(source, "signature");

    for (size_t i = 0; i < json_array_size(sources); i++) {
        const struct declaration known = declaration_from_json(json_array_get(sources, i));

        if (TEXT_IS_ONE_OF(url, "", known.url) && TEXT_IS_ONE_OF(signature, "", known.signature))
            return;
    }
    json_array_append_new(sources,
                          json_pack("{s:{s:s}, s:{s:s, s:s, s:s, s:s, s:s}}", "metadata", "name",
                                    declaration->name, "spec", "interfaceId",
                                    declaration->interface_id, "afuId", build->afu_id, "sha256",
                                    build->sha256, "url", url, "signature", signature));
}

static void add_builds(json_t *wanted, const struct declaration *declaration)
{
    const struct rollout rollout = rollout_of(declaration, NULL);

    for (size_t i = 0; i < rollout.count; i++) {
        const struct rollout_build *build = &rollout.builds[i];
        AUTO_FREE char *key = wants_key(declaration->interface_id, build);

        if (!json_object_get(wanted, key))
            json_object_set_new(wanted, key, json_array());

        json_t *sources = json_object_get(wanted, key);
        if (i == 0)
            add_source(sources, declaration, build, JSON_AT(declaration->object, "spec"));
        else if (json_array_size(build->sources) == 0)
            add_source(sources, declaration, build, NULL);
        for (size_t j = 0; j < json_array_size(build->sources); j++)
            add_source(sources, declaration, build, json_array_get(build->sources, j));
    }
}

json_t *wants_list(const struct declarations *declared)
{
    json_t *wanted = json_object();

    for (size_t i = 0; i < declared->count; i++) {
        if (wants_bitstream(declared, i))
            add_builds(wanted, &declared->items[i]);
    }
    return wanted;
}
