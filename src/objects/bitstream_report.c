#include <kubefpga/objects/bitstream_report.h>

#include <kubefpga/base/map.h>
#include <kubefpga/base/text.h>

#include <openssl/sha.h>

struct reports_digest {
    char hex[2 * SHA256_DIGEST_LENGTH + 1];
};

struct bitstream_reports {
    struct reports_digest digest; /* of all that they were made from */
    size_t users;                 /* under shared_lock */
    size_t count;
    struct bitstream_report items[]; /* in order of key */
};

static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;
static struct map shared; /* all that are in use, by digest */

uint64_t bitstream_report_key(const char *name, const char *sha256)
{
    AUTO_FREE char *text = xasprintf("%s %s", name, sha256);
    uint8_t digest[SHA256_DIGEST_LENGTH];
    uint64_t key;

    SHA256((const uint8_t *)text, strlen(text), digest);
    memcpy(&key, digest, sizeof key);
    return key;
}

json_t *bitstream_report_to_json(const char *name, const char *sha256, const char *state,
                                 const char *message)
{
    return json_pack("{s:s, s:s, s:s, s:o*}", "name", name, "sha256", sha256, "state", state,
                     "message", message[0] ? json_string_lossy(message) : NULL);
}

static struct bitstream_report report_from_json(const json_t *entry)
{
    const char *state = JSON_TEXT_AT(entry, "state");
    struct bitstream_report report = {
        .key = bitstream_report_key(JSON_TEXT_AT(entry, "name"), JSON_TEXT_AT(entry, "sha256")),
        .ready = text_equal(state, BITSTREAM_STATE_READY),
    };

    if (!report.ready && !text_equal(state, BITSTREAM_STATE_DOWNLOADING)) {
        report.failure = xmalloc(sizeof *report.failure);
        report.failure->reason = xstrdup(state);
        report.failure->message = xstrdup(JSON_TEXT_AT(entry, "message"));
    }
    return report;
}

static int compare_keys(const void *left, const void *right)
{
    const struct bitstream_report *a = left;
    const struct bitstream_report *b = right;

    return (a->key > b->key) - (a->key < b->key);
}

static struct reports_digest digest_of(const json_t *array)
{
    static const char *const keys[] = { "name", "sha256", "state", "message" };
    AUTO_BUFFER struct buffer texts = { 0 };
    uint8_t bytes[SHA256_DIGEST_LENGTH];
    struct reports_digest digest = { "" };

    for (size_t i = 0; i < json_array_size(array); i++) {
        for (size_t j = 0; j < ARRAY_SIZE(keys); j++) {
            const char *text = JSON_TEXT_AT(json_array_get(array, i), keys[j]);

            buffer_append(&texts, text, strlen(text) + 1);
        }
    }
    SHA256((const uint8_t *)buffer_text(&texts), texts.length, bytes);
    text_hex_encode(bytes, sizeof bytes, digest.hex);
    return digest;
}

static struct bitstream_reports *read_reports(const json_t *array, struct reports_digest digest)
{
    size_t count = json_array_size(array);
    struct bitstream_reports *reports = xmalloc(sizeof *reports + count * sizeof *reports->items);

    *reports = (struct bitstream_reports){ .digest = digest, .count = count };
    for (size_t i = 0; i < count; i++)
        reports->items[i] = report_from_json(json_array_get(array, i));
    qsort(reports->items, count, sizeof *reports->items, compare_keys);
    return reports;
}

struct bitstream_reports *bitstream_reports_from_json(const json_t *array)
{
    if (json_array_size(array) == 0)
        return NULL;

    const struct reports_digest digest = digest_of(array);

    LOCK_SCOPE(&shared_lock);
    struct bitstream_reports *reports = map_get(&shared, digest.hex) ?: read_reports(array, digest);

    if (reports->users++ == 0)
        map_put(&shared, digest.hex, reports);
    return reports;
}

/* True if that was the last user. */
static bool stop_using(struct bitstream_reports *reports)
{
    LOCK_SCOPE(&shared_lock);
    return --reports->users == 0 && map_remove(&shared, reports->digest.hex);
}

void bitstream_reports_free(struct bitstream_reports *reports)
{
    if (!reports || !stop_using(reports))
        return;
    for (size_t i = 0; i < reports->count; i++) {
        struct bitstream_failure *failure = reports->items[i].failure;

        if (!failure)
            continue;
        free(failure->reason);
        free(failure->message);
        free(failure);
    }
    free(reports);
}

const struct bitstream_report *bitstream_reports_find(const struct bitstream_reports *reports,
                                                      uint64_t key)
{
    const struct bitstream_report wanted = { .key = key };

    if (!reports)
        return NULL;
    return bsearch(&wanted, reports->items, reports->count, sizeof wanted, compare_keys);
}

bool bitstream_reports_same_files(const struct bitstream_reports *a,
                                  const struct bitstream_reports *b)
{
    if (a == b || !a || !b || a->count != b->count)
        return a == b;
    for (size_t i = 0; i < a->count; i++) {
        if (a->items[i].key != b->items[i].key || a->items[i].ready != b->items[i].ready)
            return false;
    }
    return true;
}
