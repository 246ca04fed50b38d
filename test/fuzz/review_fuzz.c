/*
 * Holds the scanner against jansson. Both must accept the same syntax and find the same values,
 * and a pod or a claim must get the same answer from the few picked fields as from the whole tree.
 */
#include "base/scanner.h"
#include "webhook/review.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resource_claim.h>
#include <kubefpga/mapping/update.h>

#include <assert.h>
#include <ctype.h>
#include <sys/param.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static json_t *load(const char *text, size_t size, size_t flags)
{
    return json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL | flags, NULL);
}

/*
 * Jansson refuses some valid JSON: huge numbers, half a surrogate pair, a NUL in a key. This makes
 * those harmless and leaves the syntax as valid or invalid as it was.
 */
static void tame(const char *text, size_t size, struct buffer *out)
{
    bool in_string = false;

    for (size_t i = 0; i < size; i++) {
        if (in_string && text[i] == '\\') {
            bool is_code =
                text[i + 1] == 'u' && strspn(text + i + 2, "0123456789abcdefABCDEF") >= 4;

            buffer_append(out, is_code ? "\\n" : text + i, 2);
            i += is_code ? 5 : 1;
        } else if (!in_string && isdigit((unsigned char)text[i])) {
            size_t digits = strspn(text + i, "0123456789");

            buffer_append(out, text + i, MIN(digits, 2));
            i += digits - 1;
        } else {
            in_string ^= text[i] == '"';
            buffer_append(out, text + i, 1);
        }
    }
}

static bool is_valid_json(const char *text, size_t size)
{
    AUTO_BUFFER struct buffer tamed = { 0 };

    /* Jansson passes over a NUL that follows a number or a word. */
    if (memchr(text, '\0', size))
        return false;
    tame(text, size, &tamed);

    json_auto_t *value = load(buffer_text(&tamed), tamed.length, 0);
    return value != NULL;
}

static bool is_set(const json_t *value)
{
    return value && !json_is_null(value);
}

/* What pick.h promises, said again over a whole tree. */
static const struct pick_field *field_of(const struct pick_field *fields, const char *key)
{
    for (; fields->key; fields++) {
        if (fields->key_is_prefix ? text_starts_with(key, fields->key)
                                  : text_equal(key, fields->key))
            return fields;
    }
    return NULL;
}

static bool has_value_prefix(const char *text, const struct pick_field *field)
{
    for (size_t i = 0; i < ARRAY_SIZE(field->value_prefixes); i++) {
        if (field->value_prefixes[i] && text_starts_with(text, field->value_prefixes[i]))
            return true;
    }
    return false;
}

static bool selects(json_t *value, const struct pick_field *field)
{
    const char *key;
    json_t *member;

    if (field->type == PICK_ANY || (field->type == PICK_SCALAR && !field->value_prefixes[0]))
        return true;
    if (field->type == PICK_SCALAR && json_is_string(value))
        return has_value_prefix(json_string_value(value), field);
    if (field->type != PICK_OBJECT || !json_is_object(value))
        return is_set(value);
    json_object_foreach (value, key, member) {
        const struct pick_field *inner = field_of(field->fields, key);

        if (inner && inner->selects && selects(member, inner))
            return true;
    }
    return false;
}

static json_t *prune(json_t *value, const struct pick_field *field)
{
    const struct pick_field item_field = { .type = PICK_OBJECT, .fields = field->fields };
    const char *key;
    size_t index;
    json_t *inner;

    if (field->type == PICK_ANY ||
        (field->type == PICK_SCALAR && (json_is_string(value) || json_is_number(value))))
        return json_incref(value);
    if (field->type == PICK_OBJECT && json_is_object(value)) {
        json_t *object = json_object();

        json_object_foreach (value, key, inner) {
            if (field_of(field->fields, key))
                json_object_set_new(object, key, prune(inner, field_of(field->fields, key)));
        }
        return object;
    }
    if (field->type == PICK_LIST && json_is_array(value)) {
        json_t *list = json_array();

        json_array_foreach (value, index, inner)
            json_array_append_new(list, selects(inner, &item_field) ? prune(inner, &item_field)
                                                                    : json_null());
        return list;
    }
    return is_set(value) ? json_false() : json_null();
}

static void put(struct catalog *catalog, enum mapping_kind kind, const char *name, const char *mode)
{
    json_auto_t *object = json_pack("{s:{s:s}, s:{s:s, s:s, s:s}}", "metadata", "name", name,
                                    "spec", "interfaceId", "11111111111111111111111111111111",
                                    "afuId", "22222222222222222222222222222222", "mode", mode);

    catalog_put(catalog, "default", mapping_from_json(kind, object));
}

static struct catalog_view *make_view(void)
{
    AUTO(catalog_free) struct catalog *catalog = catalog_new();
    json_auto_t *function = json_pack("{s:{s:s}, s:{s:[s,s,s]}}", "metadata", "name", "f", "spec",
                                      "bitstreams", "one", "two", "missing");

    catalog_set_shell_policy(catalog, (struct shell_policy){ .is_on = true });
    catalog_set_bitstream(catalog, "one", &(struct declared_ids){ "11111111", "22222222", "" });
    catalog_set_bitstream(catalog, "two", &(struct declared_ids){ "33333333", "22222222", "" });
    catalog_put(catalog, "default", mapping_from_json(MAPPING_FPGA_FUNCTION, function));
    put(catalog, MAPPING_ACCELERATOR_FUNCTION, "a", "af");
    put(catalog, MAPPING_ACCELERATOR_FUNCTION, "b", "region");
    put(catalog, MAPPING_ACCELERATOR_FUNCTION, "c", "region");
    put(catalog, MAPPING_FPGA_REGION, "d", "");
    return catalog_view(catalog, "default");
}

static struct tuning_catalog *make_tunings(void)
{
    struct tuning_catalog *tunings = tuning_catalog_new();
    json_auto_t *object =
        json_pack("{s:{s:s}, s:{s:[s,s], s:[{s:s, s:i, s:{s:i}}]}}", "metadata", "name", "t",
                  "spec", "functions", "a", "b", "entries", "kernel", "TrsvRoutine", "precision",
                  32, "parameters", "TRSV_BLOCK_SIZE", 8);

    tuning_catalog_put(tunings, "default", tuning_from_json(object, NULL));
    return tunings;
}

/* Whatever the two pods are, the patch fits and leaves nothing more to restore. */
static void check_update(json_t *manifest, const json_t *stored_pod)
{
    AUTO_PATCH struct patch first = { 0 };
    AUTO_PATCH struct patch second = { 0 };
    struct error err = { 0 };

    update_restore(manifest, stored_pod, &first);
    int result = patch_apply(&first, manifest, &err);
    update_restore(manifest, stored_pod, &second);
    assert(result == 0 && second.operations.length == 0);
}

static struct catalog_view *view;
static struct tuning_catalog *tunings;

static void check_decision(const json_t *picked_pod, const json_t *pod, bool claims)
{
    const struct patch_options options = { .warm_placement = true,
                                           .claims = claims,
                                           .tunings = tunings };
    json_auto_t *whole_pod = json_deep_copy(pod);
    AUTO_PATCH struct patch from_picked = { 0 };
    AUTO_PATCH struct patch from_whole = { 0 };
    AUTO_PATCH struct patch second = { 0 };
    struct error picked_denial = { 0 };
    struct error whole_denial = { 0 };

    patch_pod(picked_pod, view, &options, &from_picked, &picked_denial);
    patch_pod(whole_pod, view, &options, &from_whole, &whole_denial);
    assert(text_equal(picked_denial.text, whole_denial.text));
    assert(text_equal(buffer_text(&from_picked.operations), buffer_text(&from_whole.operations)));
    if (whole_denial.code)
        return;

    json_auto_t *manifest = json_deep_copy(whole_pod);
    bool settled = patch_apply(&from_picked, whole_pod, &whole_denial) == 0 &&
                   patch_pod(whole_pod, view, &options, &second, &whole_denial) == 0;
    assert(settled && second.operations.length == 0);
    check_update(manifest, whole_pod);
}

/* A narrowed claim is what its manifest becomes when that is applied again. */
static void check_claim(const char *text, size_t size, const json_t *whole)
{
    const struct patch_options options = { 0 };
    AUTO_REVIEW struct review review = { 0 };
    struct error denial = { 0 };

    if (review_parse(text, size, &review, &denial) < 0)
        return;

    struct review unpicked = review;
    AUTO_PATCH struct patch from_picked = { 0 };
    AUTO_PATCH struct patch from_whole = { 0 };
    if (!review.object) {
        review_patch_update(&review, &from_picked);
        return;
    }
    unpicked.object = JSON_AT(whole, "request", "object");
    int picked_result = review_decide(&review, view, &options, &from_picked, &denial);
    int whole_result = review_decide(&unpicked, view, &options, &from_whole, &denial);
    assert(picked_result == whole_result);
    if (whole_result < 0 || from_whole.operations.length == 0)
        return;
    assert(text_equal(buffer_text(&from_picked.operations), buffer_text(&from_whole.operations)));

    json_auto_t *stored = json_deep_copy(unpicked.object);
    json_auto_t *again = json_deep_copy(unpicked.object);
    AUTO_PATCH struct patch restoring = { 0 };
    int result = patch_apply(&from_whole, stored, &denial);
    claim_restore(again, stored, &restoring);
    result |= patch_apply(&restoring, again, &denial);
    assert(result == 0 && json_equal(JSON_AT(again, "spec"), JSON_AT(stored, "spec")));
}

static void check_picking(const char *text, size_t size, bool is_valid)
{
    AUTO_REVIEW struct review review = { 0 };
    struct error err = { 0 };
    json_auto_t *whole = is_valid ? load(text, size, 0) : NULL;

    if (pick_json(text, size, review_fields, &review.picked, &err) < 0) {
        json_auto_t *strict = whole ? load(text, size, JSON_REJECT_DUPLICATES) : NULL;

        assert(!strict || strstr(err.text, "too many"));
        return;
    }
    assert(is_valid);
    if (!whole)
        return;

    json_auto_t *expected =
        prune(whole, &(struct pick_field){ .type = PICK_OBJECT, .fields = review_fields });
    assert(json_equal(review.picked.root, expected));
    if (review_from_json(review.picked.root, &review, &err) < 0)
        return;
    if (review.topic == REVIEW_NEW_POD) {
        check_decision(review.object, JSON_AT(whole, "request", "object"), false);
        check_decision(review.object, JSON_AT(whole, "request", "object"), true);
    } else if (review.topic != REVIEW_POD_UPDATE) {
        check_claim(text, size, whole);
    }
}

static void check_stops(const char *text, const char *end)
{
    struct stops stops = stops_from(text, end);

    for (const char *at = text; at <= end; at++) {
        bool is_escaped = at > text && at[-1] == '\\';

        if ((signed char)*at < ' ' || (*at == '"') != is_escaped) {
            const char *taken = stops_take(&stops);
            assert(taken == at);
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xcalloc(size + 1, 1); /* exact, so that ASan sees any read past it */
    struct scan scan = { .end = text + size };
    struct scanner scanner = { .scan = &scan };

    if (!view) {
        pick_use_arenas();
        view = make_view();
        tunings = make_tunings();
    }
    memcpy(text, data, size);
    check_stops(text, scan.end);

    const char *end = scanner_skip_value(&scanner, scanner_move_to(&scanner, text), 0);
    if (text_equal(scan.fault, "nested too deeply"))
        return 0;

    const char *rest = end ? scan_spaces(end) : NULL;
    bool is_valid = is_valid_json(text, size);
    assert(is_valid == (rest == scan.end));
    check_picking(text, size, is_valid);
    return 0;
}
