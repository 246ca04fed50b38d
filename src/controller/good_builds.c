#include "good_builds.h"

#include <kubefpga/base/text.h>

/* A user, a password or a query may be a credential, which no status shows. */
static bool may_record(const char *url)
{
    const char *host = strstr(url, "://");

    return host && !strpbrk(url, "?#") && !memchr(host + 3, '@', strcspn(host + 3, "/"));
}

static json_t *describe_source(const struct declaration *declaration)
{
    return json_pack("{s:s*, s:s*}", "url", may_record(declaration->url) ? declaration->url : NULL,
                     "signature", declaration->signature[0] ? declaration->signature : NULL);
}

/* The latest, and the one that it was proven with, in case the latest has a mistake. */
static json_t *describe_sources(const struct declaration *declaration, const json_t *before)
{
    json_t *sources = json_pack("[o]", describe_source(declaration));
    const json_t *first = json_array_get(before, json_array_size(before) - 1);

    if (first && !json_equal(first, json_array_get(sources, 0)))
        json_array_append_new(sources, json_deep_copy(first));
    return sources;
}

/* Takes `sources`. */
static json_t *describe_build(const struct declaration *declaration,
                              const struct rollout_build *build, json_t *sources)
{
    return json_pack("{s:s, s:s, s:s, s:o*}", "sha256", build->sha256, "interfaceId",
                     declaration->interface_id, "afuId", build->afu_id, "sources", sources);
}

static json_t *describe_previous(const struct declaration *declaration,
                                 const struct rollout *rollout, bool retires)
{
    const json_t *before = JSON_AT(declaration->object, "status");
    const char *served = JSON_TEXT_AT(before, "inService");

    if (retires)
        return json_pack("{s:s, s:b}", "sha256", rollout->builds[1].sha256, "proven", true);
    /* A first build is in service before any card has tried it. */
    if (served[0] && !text_equal(served, declaration->sha256) && !JSON_AT(before, "goodBuilds"))
        return json_pack("{s:s, s:b}", "sha256", served, "proven", false);
    return json_deep_copy(JSON_AT(before, "previous"));
}

void good_builds_set(json_t *status, const struct declaration *declaration, bool is_proven,
                     bool is_everywhere)
{
    const struct rollout rollout = rollout_of(declaration, NULL);
    const struct rollout_build *builds = rollout.builds;
    bool retires = is_proven && is_everywhere && rollout_has_earlier(&rollout);
    json_auto_t *good = json_array();

    if (is_proven)
        json_array_append_new(good,
                              describe_build(declaration, &builds[0],
                                             describe_sources(declaration, builds[0].sources)));
    for (size_t i = 1; i < rollout.count && !retires && json_array_size(good) < ROLLOUT_MAX_GOOD;
         i++)
        json_array_append_new(
            good, describe_build(declaration, &builds[i], json_deep_copy(builds[i].sources)));
    if (json_array_size(good) > 0)
        json_object_set(status, "goodBuilds", good);
    json_object_set_new(status, "previous", describe_previous(declaration, &rollout, retires));
}
