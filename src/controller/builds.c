#include "builds.h"

#include <kubefpga/base/buffer.h>

/* One device's part in one build's tally. */
struct contribution {
    const char *interface_id;
    const struct device_build *build;
    struct build_tally amount;
};

struct listing {
    enum build_verdict verdict;
    size_t count;
    struct buffer digests;
};

static char *function_key(const char *interface_id, const char *store_id)
{
    return xasprintf("%s/%s", interface_id, store_id);
}

static void free_tallies(void *tallies)
{
    map_clear(tallies, free);
    free(tallies);
}

/* Adds the amount, and returns the verdict then. Tallies that reach zero are dropped. */
static enum build_verdict add(struct builds *builds, const struct contribution *to,
                              struct build_tally amount)
{
    const char *digest = to->build->payload_sha256;
    AUTO_FREE char *key = function_key(to->interface_id, to->build->store_id);
    struct map *tallies = map_get(&builds->functions, key) ?: xcalloc(1, sizeof *tallies);
    struct build_tally *tally = map_get(tallies, digest) ?: xcalloc(1, sizeof *tally);

    map_put(&builds->functions, key, tallies);
    map_put(tallies, digest, tally);
    tally->holders += amount.holders;
    tally->failures += amount.failures;
    tally->blames += amount.blames;

    enum build_verdict verdict = build_judge(*tally);
    if (tally->holders == 0 && tally->failures == 0)
        free(map_remove(tallies, digest));
    if (tallies->count == 0)
        free_tallies(map_remove(&builds->functions, key));
    return verdict;
}

static size_t contribute(const struct device *device, int sign, struct contribution *out)
{
    size_t count = 0;

    if (!device)
        return 0;
    const struct build_tally failure = { 0, sign, device->failure_blames_file ? sign : 0 };
    if (device->bitstream.payload_sha256[0])
        out[count++] =
            (struct contribution){ device->interface_id, &device->bitstream, { .holders = sign } };
    if (device->rare->failed_bitstream.payload_sha256[0])
        out[count++] =
            (struct contribution){ device->interface_id, &device->rare->failed_bitstream, failure };
    return count;
}

static enum build_verdict verdict_on(struct builds *builds, const struct contribution *contribution)
{
    return add(builds, contribution, (struct build_tally){ 0 });
}

struct builds_news builds_update(struct builds *builds, const struct device *before,
                                 const struct device *after)
{
    struct contribution changes[4];
    enum build_verdict was[ARRAY_SIZE(changes)];
    size_t count = contribute(before, -1, changes);
    struct builds_news news = { 0 };

    count += contribute(after, 1, changes + count);
    for (size_t i = 0; i < count; i++)
        was[i] = verdict_on(builds, &changes[i]);
    for (size_t i = 0; i < count; i++)
        add(builds, &changes[i], changes[i].amount);
    for (size_t i = 0; i < count; i++) {
        enum build_verdict is = verdict_on(builds, &changes[i]);

        news.rejected |= (is == BUILD_REJECTED) != (was[i] == BUILD_REJECTED);
        news.proven |= (is == BUILD_PROVEN) != (was[i] == BUILD_PROVEN);
    }
    return news;
}

static void list_digest(const char *digest, void *tally, void *context)
{
    struct listing *listing = context;

    if (build_judge(*(struct build_tally *)tally) == listing->verdict &&
        listing->count < DEVICE_MAX_DIGESTS)
        buffer_printf(&listing->digests, "%s%s", listing->count++ > 0 ? "," : "", digest);
}

char *builds_list(const struct builds *builds, const char *interface_id, const char *store_id,
                  enum build_verdict verdict)
{
    AUTO_FREE char *key = function_key(interface_id, store_id);
    const struct map *tallies = map_get(&builds->functions, key);
    struct listing listing = { .verdict = verdict };

    if (tallies)
        map_each(tallies, list_digest, &listing);
    return buffer_take(&listing.digests);
}

void builds_release(struct builds *builds)
{
    map_clear(&builds->functions, free_tallies);
}
