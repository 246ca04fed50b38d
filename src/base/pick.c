/*
 * Every pick_ function steps over one value, as the scanner's functions do. Given a NULL `out` it
 * builds nothing, and only looks for what selects the list item around it. On finding that it
 * returns NULL, with no fault.
 */
#include <kubefpga/base/pick.h>

#include "scanner.h"

#include <kubefpga/base/text.h>

#include <sys/param.h>

#define REPLACEMENT_ESCAPE "\\ufffd"

enum {
    ARENA_BLOCK_SIZE = 16 << 10
};

/*
 * Memory for a JSON tree that is built once and then only read. A review is some eighty small
 * allocations, and taking them from one block saves a tenth of a request's time.
 * Until pick_use_arenas() is called, every arena stays empty and jansson uses the heap.
 */
struct arena {
    struct arena *earlier;
    size_t unused; /* bytes at the start, since a block fills from its end */
    _Alignas(max_align_t) char bytes[];
};

/* While this is set, jansson allocates from this thread's arena, and frees nothing. */
static _Thread_local bool in_arena;
static _Thread_local struct arena *newest;

static void *allocate(size_t size)
{
    if (!in_arena)
        return malloc(size);

    size_t aligned = roundup(size, _Alignof(max_align_t));
    if (!newest || newest->unused < aligned) {
        struct arena *block = xmalloc(sizeof *block + MAX(aligned, ARENA_BLOCK_SIZE));

        block->earlier = newest;
        block->unused = MAX(aligned, ARENA_BLOCK_SIZE);
        newest = block;
    }
    newest->unused -= aligned;
    return newest->bytes + newest->unused;
}

static void release(void *pointer)
{
    if (!in_arena)
        free(pointer);
}

/* Outside an arena these are jansson's own defaults, so values made before stay valid. */
void pick_use_arenas(void)
{
    json_set_alloc_funcs(allocate, release);
}

struct picker {
    struct scanner scanner;
    struct scan scan;
    size_t values;
};

/* What a string in the text means. It has no terminator. */
struct string {
    const char *bytes; /* NULL if jansson refuses it, as it does half a surrogate pair */
    size_t length;
    json_t *decoded; /* holds the bytes where there were escapes; not in the arena */
};

HOT void string_release(struct string *string)
{
    if (USUALLY(!string->decoded))
        return;

    bool was_in_arena = in_arena;
    in_arena = false;
    json_decref(string->decoded);
    in_arena = was_in_arena;
}
#define AUTO_STRING __attribute__((cleanup(string_release)))

static json_t *decode(const char *start, const char *end)
{
    return json_loadb(start, (size_t)(end - start), JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

/* As decode(), with U+FFFD for bytes that are not UTF-8, and for a NUL that would cut a key. */
static json_t *decode_lossy(const char *start, const char *end, bool is_key)
{
    static const char nul[] = "\\u0000";
    AUTO_BUFFER struct buffer mended = { 0 };

    for (const char *at = start; at < end;) {
        bool is_nul = is_key && *at == '\\' && strncmp(at, nul, strlen(nul)) == 0;
        size_t length = *at == '\\' ? 2 : text_utf8_char_length(at, (size_t)(end - at));

        if (is_nul || length == 0) {
            buffer_append_text(&mended, REPLACEMENT_ESCAPE);
            at += is_nul ? strlen(nul) : 1;
        } else {
            buffer_append(&mended, at, length);
            at += length;
        }
    }
    return decode(mended.data, mended.data + mended.length);
}

/* What the escape at `at` stands for, if that is one byte of ASCII other than NUL; else NUL. */
static char read_simple_escape(const char *at)
{
    if (at[1] == '"' || at[1] == '\\')
        return at[1];
    if (at[1] != 'u' || at[2] != '0' || at[3] != '0' || at[4] > '7')
        return '\0';
    return (char)strtol((const char[]){ at[4], at[5], '\0' }, NULL, 16);
}

/*
 * As decode(), which is slow, for the escapes that selectors are full of: quotes, and Go's for
 * "&&". NULL if there is another, or a byte that may not be UTF-8.
 */
static json_t *decode_simple(const char *start, const char *end)
{
    AUTO_BUFFER struct buffer text = { 0 };

    buffer_reserve(&text, (size_t)(end - start));
    for (const char *at = start + 1;; at += at[1] == 'u' ? 6 : 2) {
        const char *stop = plain_run_end(at, end);

        buffer_append(&text, at, (size_t)(stop - at));
        at = stop;
        if (*at == '"')
            return json_stringn_nocheck(text.data, text.length);

        char byte = *at == '\\' ? read_simple_escape(at) : '\0';
        if (!byte)
            return NULL;
        buffer_append(&text, &byte, 1);
    }
}

/* In these, the range includes both quotes, and the scanner has just passed it. */
static struct string decode_string(const struct scan *scan, const char *start, const char *end,
                                   bool is_key)
{
    bool was_in_arena = in_arena;

    in_arena = false;
    json_t *decoded = decode_simple(start, end);
    if (!decoded)
        decoded = scan->lenient ? decode_lossy(start, end, is_key) : decode(start, end);
    in_arena = was_in_arena;
    return (struct string){ json_string_value(decoded), json_string_length(decoded), decoded };
}

/* It may leave a quote escaped, which makes no difference beside a table's texts. */
HOT struct string read_to_compare(const struct scan *scan, const char *start, const char *end,
                                  bool is_key)
{
    if (RARELY(scan->last_escape > start && scan->last_escape < end))
        return decode_string(scan, start, end, is_key);
    return (struct string){ .bytes = start + 1, .length = (size_t)(end - start) - 2 };
}

static struct string read_string(const struct scan *scan, const char *start, const char *end,
                                 bool is_key)
{
    if (memchr(start, '\\', (size_t)(end - start)))
        return decode_string(scan, start, end, is_key);
    return read_to_compare(scan, start, end, is_key);
}

/* Most differ at once, which saves the call. */
HOT bool has_prefix(const struct string *string, const char *prefix, size_t length)
{
    return length == 0 || (length <= string->length && string->bytes[0] == prefix[0] &&
                           memcmp(string->bytes, prefix, length) == 0);
}

HOT const struct pick_field *find_field(const struct scan *scan, const struct pick_field *fields,
                                        struct scanned_key scanned)
{
    AUTO_STRING struct string key = read_to_compare(scan, scanned.start, scanned.end, true);

    for (const struct pick_field *field = fields; field->key; field++) {
        if ((key.length == field->key_length || field->key_is_prefix) &&
            has_prefix(&key, field->key, field->key_length))
            return field;
    }
    return NULL;
}

static json_t *build_scalar(const struct scan *scan, const char *start, const char *end)
{
    json_t *value = NULL;

    if (*start == '"') {
        AUTO_STRING struct string string = read_string(scan, start, end, false);

        value = json_stringn_nocheck(string.bytes, string.length);
    } else if (end - start == 1) { /* a digit, as most counts are */
        value = json_integer(*start - '0');
    } else if (*start != '{' && *start != '[' && *start != 't') {
        value = decode(start, end);
    }
    return value ? value : json_false();
}

HOT bool scalar_selects(const struct scan *scan, const struct pick_field *field, const char *start,
                        const char *end)
{
    if (!field->value_prefixes[0])
        return true;
    if (*start != '"')
        return *start != 'n';

    AUTO_STRING struct string string = read_to_compare(scan, start, end, false);
    for (size_t i = 0; i < ARRAY_SIZE(field->value_prefixes) && field->value_prefixes[i]; i++) {
        const char *prefix = field->value_prefixes[i];

        if (string.length > 0 && string.bytes[0] == prefix[0] &&
            has_prefix(&string, prefix, strlen(prefix)))
            return true;
    }
    return false;
}

HOT const char *pick_scalar(struct picker *picker, const char *at, unsigned depth,
                            const struct pick_field *field, json_t **out)
{
    const char *end = scanner_skip_value(&picker->scanner, at, depth);

    if (end && out)
        *out = build_scalar(&picker->scan, at, end);
    else if (end && scalar_selects(&picker->scan, field, at, end))
        return NULL;
    return end;
}

/* Null, or a value of the wrong type. */
static const char *pick_stand_in(struct picker *picker, const char *at, unsigned depth,
                                 json_t **out)
{
    if (out)
        *out = *at == 'n' ? json_null() : json_false();
    else if (*at != 'n')
        return NULL;
    return scanner_skip_value(&picker->scanner, at, depth);
}

static bool count_value(struct picker *picker, const char *at)
{
    if (++picker->values <= PICK_MAX_VALUES)
        return true;
    scan_fail(&picker->scan, at,
              picker->scan.lenient ? "too many values"
                                   : "too many containers, variables or resources");
    return false;
}

/* The recursion goes no deeper than the tables, and for PICK_ANY than SCANNER_MAX_DEPTH. */
static const char *pick_nested(struct picker *picker, const char *at, unsigned depth,
                               const struct pick_field *field, json_t **out);

HOT const char *pick_value(struct picker *picker, const char *at, unsigned depth,
                           const struct pick_field *field, json_t **out)
{
    return field->type == PICK_SCALAR ? pick_scalar(picker, at, depth, field, out)
                                      : pick_nested(picker, at, depth, field, out);
}

/* The key of a field that is only a prefix. */
static struct string read_own_key(struct picker *picker, struct scanned_key scanned)
{
    struct string key = read_string(&picker->scan, scanned.start, scanned.end, true);

    if (!key.bytes)
        scan_fail(&picker->scan, scanned.start, "half a surrogate pair in a key");
    else if (key.decoded && strlen(key.bytes) != key.length)
        scan_fail(&picker->scan, scanned.start, "NUL in a key");
    return key;
}

/* `seen` has a bit for each of the object's fields. */
HOT const char *pick_member(struct picker *picker, const char *at, unsigned depth,
                            const struct pick_field *fields, uint32_t *seen, json_t *object)
{
    struct scanned_key scanned = { at, at };

    at = scanner_skip_key(&picker->scanner, at, &scanned);
    if (!at)
        return NULL;
    at = scanner_skip_space(&picker->scanner, at);

    const struct pick_field *field = find_field(&picker->scan, fields, scanned);
    if (!field || field->type == PICK_NONE || (!object && !field->selects))
        return scanner_skip_value(&picker->scanner, at, depth);

    uint32_t bit = 1U << (field - fields);
    bool is_repeated = *seen & bit;
    AUTO_STRING struct string key = { .bytes = field->key, .length = field->key_length };

    *seen |= bit;
    if (field->key_is_prefix) {
        key = read_own_key(picker, scanned);
        if (picker->scan.fault)
            return NULL;
        is_repeated = is_repeated && json_object_getn(object, key.bytes, key.length);
    }
    if (is_repeated && !picker->scan.lenient)
        return scan_fail(&picker->scan, scanned.start, "duplicate key");
    if (!object)
        return pick_value(picker, at, depth, field, NULL);
    if (!count_value(picker, scanned.start))
        return NULL;

    json_t *value = NULL;
    const char *end = pick_value(picker, at, depth, field, &value);
    json_object_setn_new_nocheck(object, key.bytes, key.length, value);
    return end;
}

static const char *pick_object(struct picker *picker, const char *at, unsigned depth,
                               const struct pick_field *fields, json_t **out)
{
    uint32_t seen = 0;
    bool more;

    if (*at != '{')
        return pick_stand_in(picker, at, depth, out);
    if (out)
        *out = json_object();
    at = scanner_enter(&picker->scanner, at, '}', &more);
    while (more) {
        at = pick_member(picker, at, depth + 1, fields, &seen, out ? *out : NULL);
        if (!at)
            return NULL;
        at = scanner_next(&picker->scanner, at, '}', &more);
    }
    return at;
}

/* Reading the start of a selected item twice costs less than building the others. */
static const char *pick_item(struct picker *picker, const char *at, unsigned depth,
                             const struct pick_field *fields, json_t *list)
{
    json_t *item = json_null();

    at = scanner_skip_space(&picker->scanner, at);
    if (!picker->scan.lenient && !count_value(picker, at))
        return NULL;

    const char *end = pick_object(picker, at, depth, fields, NULL);
    if (!end && !picker->scan.fault)
        end = pick_object(picker, scanner_move_to(&picker->scanner, at), depth, fields, &item);
    json_array_append_new(list, item);
    return end;
}

static const char *pick_list(struct picker *picker, const char *at, unsigned depth,
                             const struct pick_field *fields, json_t **out)
{
    bool more;

    if (*at != '[' || !out)
        return pick_stand_in(picker, at, depth, out);
    *out = json_array();
    at = scanner_enter(&picker->scanner, at, ']', &more);
    while (more) {
        at = pick_item(picker, at, depth + 1, fields, *out);
        if (!at)
            return NULL;
        at = scanner_next(&picker->scanner, at, ']', &more);
    }
    return at;
}

static const struct pick_field every_field[] = { { PICK_OTHER_KEYS, .type = PICK_ANY }, { 0 } };

static const char *pick_every_item(struct picker *picker, const char *at, unsigned depth,
                                   json_t **out)
{
    bool more;

    *out = json_array();
    at = scanner_enter(&picker->scanner, at, ']', &more);
    while (more) {
        json_t *item = NULL;

        at = scanner_skip_space(&picker->scanner, at);
        at = count_value(picker, at) ? pick_value(picker, at, depth + 1, every_field, &item) : NULL;
        json_array_append_new(*out, item);
        if (!at)
            return NULL;
        at = scanner_next(&picker->scanner, at, ']', &more);
    }
    return at;
}

static const char *pick_any(struct picker *picker, const char *at, unsigned depth,
                            const struct pick_field *field, json_t **out)
{
    if (out && *at == 't') {
        *out = json_true();
        return scanner_skip_value(&picker->scanner, at, depth);
    }
    if (!out || (*at != '{' && *at != '['))
        return pick_scalar(picker, at, depth, field, out);
    if (depth >= SCANNER_MAX_DEPTH)
        return scan_fail(&picker->scan, at, "nested too deeply");
    return *at == '{' ? pick_object(picker, at, depth, every_field, out)
                      : pick_every_item(picker, at, depth, out);
}

static const char *pick_nested(struct picker *picker, const char *at, unsigned depth,
                               const struct pick_field *field, json_t **out)
{
    if (field->type == PICK_OBJECT)
        return pick_object(picker, at, depth, field->fields, out);
    if (field->type == PICK_LIST)
        return pick_list(picker, at, depth, field->fields, out);
    return pick_any(picker, at, depth, field, out);
}

static int pick_text(const char *text, size_t length, bool lenient, const struct pick_field *fields,
                     json_t **out, struct error *err)
{
    struct picker picker = {
        .scanner.scan = &picker.scan,
        .scan = { .end = text + length, .lenient = lenient, .last_escape = text },
    };
    const char *at = scanner_move_to(&picker.scanner, scan_spaces(text));

    at = pick_object(&picker, at, 0, fields, out);
    if (at && scan_spaces(at) != picker.scan.end)
        scan_fail(&picker.scan, scan_spaces(at), "more follows the value");
    if (picker.scan.fault)
        return error_set(err, "at byte %td: %s", picker.scan.fault_at - text, picker.scan.fault);
    return 0;
}

int pick_json(const char *text, size_t length, const struct pick_field *fields, struct picked *out,
              struct error *err)
{
    json_t *root = NULL;

    in_arena = true;
    int result = pick_text(text, length, false, fields, &root, err);
    in_arena = false;
    *out = (struct picked){ root, STEAL(newest) };

    if (result < 0)
        picked_release(out);
    return result;
}

int pick_json_lenient(const char *text, size_t length, const struct pick_field *fields,
                      json_t **out, struct error *err)
{
    return pick_text(text, length, true, fields, out, err);
}

void picked_release(struct picked *picked)
{
    if (!picked->arena)
        json_decref((json_t *)picked->root);
    for (struct arena *block = picked->arena, *earlier; block; block = earlier) {
        earlier = block->earlier;
        free(block);
    }
    *picked = (struct picked){ 0 };
}
