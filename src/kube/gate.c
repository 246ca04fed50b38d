#include <kubefpga/kube/gate.h>

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>

#include <openssl/sha.h>
#include <strings.h>
#include <sys/param.h>

#define BEARER "Bearer "

enum {
    MAX_TOKEN_LENGTH = 8192,
    REVIEW_TIMEOUT_MS = 5000,
    REVIEW_INTERVAL_MS = 20000,
    REVIEW_BURST = 5,
    MEMORY_MS = 300000,
    /* All that the reviews of that time can add. */
    MEMORY_SIZE = MEMORY_MS / REVIEW_INTERVAL_MS + REVIEW_BURST,
    STATUS_UNAVAILABLE = 503,
};

/* Texts, each until a time. A new one takes the place of the stalest. */
struct memory {
    struct entry {
        char key[2 * SHA256_DIGEST_LENGTH + 1];
        int64_t until_ms;
    } entries[MEMORY_SIZE];
};

struct kube_gate {
    struct kube_client *client;
    struct kube_gate_rule rule;
    struct kube_limits limits;
    struct memory good_tokens; /* by digest */
    struct memory bad_addresses;
    int64_t rested_at_ms; /* when the reviews so far will have been paid for */
};

static const struct kube_resource token_reviews = { "authentication.k8s.io/v1", "tokenreviews" };

struct kube_gate *kube_gate_new(struct kube_client *client, struct kube_gate_rule rule,
                                const struct stop *stop)
{
    struct kube_gate *gate = xmalloc(sizeof *gate);

    *gate = (struct kube_gate){ client, rule, .limits = { REVIEW_TIMEOUT_MS, stop } };
    return gate;
}

void kube_gate_free(struct kube_gate *gate)
{
    free(gate);
}

static struct entry *recall(struct memory *memory, const char *key)
{
    for (size_t i = 0; i < MEMORY_SIZE; i++) {
        if (memory->entries[i].until_ms && text_equal(memory->entries[i].key, key))
            return &memory->entries[i];
    }
    return NULL;
}

static void remember(struct memory *memory, const char *key)
{
    struct entry *stalest = memory->entries;

    for (size_t i = 0; i < MEMORY_SIZE; i++) {
        if (memory->entries[i].until_ms < stalest->until_ms)
            stalest = &memory->entries[i];
    }

    struct entry *entry = recall(memory, key) ?: stalest;
    TEXT_COPY(entry->key, key);
    entry->until_ms = clock_monotonic_ms() + MEMORY_MS;
}

/* The middle of a JWT's three parts, which is in base64url without padding. NULL if it is none. */
static json_t *read_claims(const char *token)
{
    const char *begin = strchr(token, '.');
    const char *end = begin ? strchr(begin + 1, '.') : NULL;
    AUTO_BUFFER struct buffer padded = { 0 };
    AUTO_BUFFER struct buffer text = { 0 };

    if (!end || strlen(token) > MAX_TOKEN_LENGTH)
        return NULL;
    for (const char *digit = begin + 1; digit < end; digit++)
        buffer_append(&padded, *digit == '-' ? "+" : *digit == '_' ? "/" : digit, 1);
    while (padded.length % 4 != 0)
        buffer_append_text(&padded, "=");
    if (!text_base64_decode(buffer_text(&padded), &text))
        return NULL;
    return json_loadb(buffer_text(&text), text.length, JSON_REJECT_DUPLICATES, NULL);
}

static bool is_only(const json_t *audiences, const char *audience)
{
    return json_array_size(audiences) == 1 &&
           text_equal(json_string_value(json_array_get(audiences, 0)), audience);
}

int kube_gate_check_claims(const struct kube_gate_rule *rule, const char *token, int64_t wall_us,
                           struct error *err)
{
    json_auto_t *claims = read_claims(token);

    if (!JSON_AT(claims, "sub"))
        return error_set_code(err, KUBE_UNAUTHORIZED, "that is no service account's token");
    /* It crosses the network in the clear, so whoever sees it must gain nothing else by it. */
    if (!is_only(JSON_AT(claims, "aud"), rule->audience))
        return error_set_code(err, KUBE_UNAUTHORIZED, "the token's one audience must be %s",
                              rule->audience);
    if (json_number_value(JSON_AT(claims, "exp")) * 1e6 <= (double)wall_us)
        return error_set_code(err, KUBE_UNAUTHORIZED, "the token has expired");
    if (!text_equal(JSON_TEXT_AT(claims, "sub"), rule->user))
        return error_set_code(err, KUBE_FORBIDDEN, "that service account is not the one named");
    return 0;
}

static int pay_for_review(struct kube_gate *gate, const char *address, struct error *err)
{
    const struct entry *offence = recall(&gate->bad_addresses, address);
    int64_t now_ms = clock_monotonic_ms();
    int64_t rested_at_ms = MAX(gate->rested_at_ms, now_ms) + REVIEW_INTERVAL_MS;

    if (offence && now_ms < offence->until_ms)
        return error_set_code(err, KUBE_TOO_MANY_REQUESTS,
                              "a token from this address was turned down; try again in 5 minutes");
    if (rested_at_ms - now_ms > (int64_t)REVIEW_BURST * REVIEW_INTERVAL_MS)
        return error_set_code(err, KUBE_TOO_MANY_REQUESTS, "too many new tokens; try again later");
    gate->rested_at_ms = rested_at_ms;
    return 0;
}

static int review(const struct kube_gate *gate, const char *token, struct error *err)
{
    const struct kube_target target = { .resource = &token_reviews };
    json_auto_t *question = json_pack(
        "{s:s, s:s, s:{s:o, s:[s]}}", "apiVersion", token_reviews.api_version, "kind",
        "TokenReview", "spec", "token", json_string_lossy(token), "audiences", gate->rule.audience);
    json_auto_t *answer = kube_create(gate->client, &target, question, &gate->limits, err);
    const json_t *status = JSON_AT(answer, "status");

    if (!answer) {
        log_error("cannot have a token reviewed", LOG_ERROR(err));
        return error_set_code(err, STATUS_UNAVAILABLE,
                              "cannot have the token reviewed; see the log");
    }
    /* An authenticator that knows no audiences answers with the API server's own. */
    if (!json_is_true(JSON_AT(status, "authenticated")) ||
        !is_only(JSON_AT(status, "audiences"), gate->rule.audience) ||
        !text_equal(JSON_TEXT_AT(status, "user", "username"), gate->rule.user))
        return error_set_code(err, KUBE_UNAUTHORIZED, "the API server turns the token down");
    return 0;
}

int kube_gate_check(struct kube_gate *gate, const char *authorization, const char *address,
                    struct error *err)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char key[2 * sizeof digest + 1];

    if (!authorization || strncasecmp(authorization, BEARER, strlen(BEARER)) != 0)
        return error_set_code(err, KUBE_UNAUTHORIZED, "this needs a bearer token");

    const char *token = authorization + strlen(BEARER);
    if (kube_gate_check_claims(&gate->rule, token, clock_wall_us(), err) < 0)
        return -1;
    SHA256((const unsigned char *)token, strlen(token), digest);
    text_hex_encode(digest, sizeof digest, key);

    /* Asking again about a good token is free, so that no stranger can shut its owner out. */
    struct entry *known = recall(&gate->good_tokens, key);
    if (known && clock_monotonic_ms() < known->until_ms)
        return 0;
    if (known)
        *known = (struct entry){ 0 };
    else if (pay_for_review(gate, address, err) < 0)
        return -1;

    if (review(gate, token, err) == 0) {
        remember(&gate->good_tokens, key);
        return 0;
    }
    if (err->code == KUBE_UNAUTHORIZED)
        remember(&gate->bad_addresses, address);
    return -1;
}
