#include "yaml_load.h"

#include "yaml_scalar.h"

#include <kubefpga/base/text.h>

#include <errno.h>
#include <float.h>
#include <stdio.h>
#include <sys/param.h>
#include <yaml.h>

#define AUTO_EVENT __attribute__((cleanup(yaml_event_delete)))
#define TAG_PREFIX "tag:yaml.org,2002:"
#define BOM "\ufeff"
#define JSON_SPACE " \t\r\n"

struct loader {
    yaml_parser_t parser;
    const char *bytes;
    size_t length;
    size_t given; /* to the parser */
    yaml_encoding_t encoding;
    struct yaml_source *source;
    json_t *anchors;
    size_t value_count;
    size_t expanded_bytes;
    size_t merged_count;
    size_t merged_bytes;
    size_t line; /* of the latest event, or of the problem */
    struct error *err;
};

static struct yaml_place *places_add(struct yaml_places *places, json_t *value, size_t line)
{
    if (places->count == places->capacity) {
        places->capacity = 2 * places->capacity + 16;
        places->items = xreallocarray(places->items, places->capacity, sizeof *places->items);
    }
    places->items[places->count] = (struct yaml_place){ .value = json_incref(value), .line = line };
    return &places->items[places->count++];
}

static void places_clear(struct yaml_places *places)
{
    for (size_t i = 0; i < places->count; i++) {
        json_decref(places->items[i].value);
        free(places->items[i].number_text);
    }
    free(places->items);
    *places = (struct yaml_places){ 0 };
}

static size_t line_at(const char *bytes, size_t offset)
{
    size_t line = 1;

    for (size_t i = 0; i < offset; i++)
        line += bytes[i] == '\n';
    return line;
}

/* A byte of UTF-8, or two of UTF-16. */
static unsigned unit_at(const struct loader *loader, size_t offset)
{
    const unsigned char *at = (const unsigned char *)loader->bytes + offset;

    if (loader->encoding == YAML_UTF16LE_ENCODING)
        return at[1] << 8 | at[0];
    return loader->encoding == YAML_UTF16BE_ENCODING ? at[0] << 8 | at[1] : at[0];
}

/* A mark counts characters, from behind the byte order mark that UTF-16 has. */
static bool is_tab_at(const struct loader *loader, yaml_mark_t mark)
{
    bool is_utf8 = loader->encoding == YAML_UTF8_ENCODING;
    size_t width = is_utf8 ? 1 : 2;
    size_t index = 0;

    for (size_t offset = is_utf8 ? 0 : width; offset + width <= loader->length; offset += width) {
        unsigned unit = unit_at(loader, offset);
        bool continues = is_utf8 ? (unit & 0xc0) == 0x80 : (unit & 0xfc00) == 0xdc00;

        if (!continues && index++ == mark.index)
            return unit == '\t';
    }
    return false;
}

/* libyaml compares each directive with all before it, and adds two of its own. */
static bool has_too_many_directives(const yaml_parser_t *parser)
{
    return parser->tag_directives.top - parser->tag_directives.start > YAML_MAX_TAG_DIRECTIVES + 2;
}

/* libyaml takes in all directives before its next event, so only this can stop it. */
static int give_input(void *context, unsigned char *to, size_t room, size_t *size)
{
    struct loader *loader = context;

    *size = MIN(room, loader->length - loader->given);
    memcpy(to, loader->bytes + loader->given, *size);
    loader->given += *size;
    return !has_too_many_directives(&loader->parser);
}

static int next_event(struct loader *loader, yaml_event_t *event)
{
    const yaml_parser_t *parser = &loader->parser;
    bool parsed = yaml_parser_parse(&loader->parser, event);

    if (has_too_many_directives(parser))
        return error_set_code(loader->err, EFBIG, "more than %d %%TAG directives",
                              YAML_MAX_TAG_DIRECTIVES);
    if (parsed) {
        loader->line = event->start_mark.line + 1;
        return 0;
    }
    if (parser->error == YAML_READER_ERROR) {
        loader->line = line_at(loader->bytes, parser->problem_offset);
        return error_set(loader->err, "not text: %s", parser->problem);
    }
    loader->line = parser->problem_mark.line + 1;
    if (parser->error == YAML_SCANNER_ERROR && is_tab_at(loader, parser->problem_mark))
        return error_set(loader->err, "found a tab, but YAML is indented with spaces");
    if (!parser->context)
        return error_set(loader->err, "%s", parser->problem ? parser->problem : "out of memory");
    return error_set(loader->err, "%s %s from line %zu", parser->problem, parser->context,
                     parser->context_mark.line + 1);
}

static int refuse_value_count(struct error *err)
{
    return error_set_code(err, EFBIG, "more than %d values, counting what aliases stand for",
                          YAML_MAX_VALUES);
}

/* Counts one more value against the limits. Fails with EFBIG. */
static int charge(struct loader *loader, size_t bytes, int depth)
{
    loader->expanded_bytes += bytes;
    if (depth > YAML_MAX_DEPTH)
        return error_set_code(loader->err, EFBIG, "nested more than %d levels deep",
                              YAML_MAX_DEPTH);
    if (++loader->value_count > YAML_MAX_VALUES)
        return refuse_value_count(loader->err);
    if (loader->expanded_bytes > YAML_MAX_EXPANDED_BYTES)
        return error_set_code(loader->err, EFBIG, "tags and aliases expand to more than %d MiB",
                              YAML_MAX_EXPANDED_BYTES >> 20);
    return 0;
}

static int charge_tree(struct loader *loader, json_t *value, int depth)
{
    const char *key;
    json_t *child;
    size_t index;

    if (charge(loader, json_string_length(value), depth) < 0)
        return -1;
    json_array_foreach (value, index, child) {
        if (charge_tree(loader, child, depth + 1) < 0)
            return -1;
    }
    json_object_foreach (value, key, child) {
        if (charge(loader, strlen(key), depth) < 0 || charge_tree(loader, child, depth + 1) < 0)
            return -1;
    }
    return 0;
}

/* Shares the scalars, which so keep their places. */
static json_t *copy_containers(json_t *value)
{
    if (!json_is_object(value) && !json_is_array(value))
        return json_incref(value);

    json_t *copy = json_is_object(value) ? json_object() : json_array();
    const char *key;
    json_t *child;
    size_t index;

    json_array_foreach (value, index, child)
        json_array_append_new(copy, copy_containers(child));
    json_object_foreach (value, key, child)
        json_object_set_new_nocheck(copy, key, copy_containers(child));
    return copy;
}

static json_t *load_alias(struct loader *loader, const char *name, int depth)
{
    json_t *anchored = json_object_get(loader->anchors, name);

    if (!anchored) {
        error_set(loader->err, "*%s refers to no anchor that ends before it in this document",
                  name);
        return NULL;
    }
    return charge_tree(loader, anchored, depth) < 0 ? NULL : copy_containers(anchored);
}

static json_t *load_binary(const char *text, struct error *err)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    AUTO_BUFFER struct buffer quoted = { 0 };

    if (!text_base64_decode(text, &bytes)) {
        error_set(err, "a !!binary value is not base64");
        return NULL;
    }
    buffer_append_json_string(&quoted, buffer_text(&bytes), bytes.length);
    return json_loadb(quoted.data, quoted.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

static json_t *load_tagged(const char *tag, const char *text, size_t length, struct error *err)
{
    const char *type = text_starts_with(tag, TAG_PREFIX) ? tag + strlen(TAG_PREFIX) : "";
    json_auto_t *value = yaml_scalar_resolve(text);
    bool fits;

    if (text_equal(type, "binary"))
        return load_binary(text, err);
    if (text_equal(type, "null"))
        fits = json_is_null(value);
    else if (text_equal(type, "bool"))
        fits = json_is_boolean(value);
    else if (text_equal(type, "int"))
        fits = json_is_integer(value);
    else if (text_equal(type, "float"))
        fits = json_is_number(value);
    else
        return json_stringn_nocheck(text, length);

    if (!fits) {
        error_set(err, "\"%.80s\" is not a !!%s", text, type);
        return NULL;
    }
    return STEAL(value);
}

static bool is_unquoted(const yaml_event_t *event)
{
    return event->type == YAML_SCALAR_EVENT && !event->data.scalar.tag &&
           event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
}

static json_t *load_scalar(const yaml_event_t *event, struct error *err)
{
    const char *text = (const char *)event->data.scalar.value;

    if (event->data.scalar.tag)
        return load_tagged((const char *)event->data.scalar.tag, text, event->data.scalar.length,
                           err);
    if (!is_unquoted(event))
        return json_stringn_nocheck(text, event->data.scalar.length);

    json_auto_t *value = yaml_scalar_resolve(text);

    if (!value)
        error_set(err, "%s is not a number that Kubernetes can hold: quote it if it is text", text);
    return STEAL(value);
}

static json_t *load_value(struct loader *loader, const yaml_event_t *event, int depth);

static json_t *load_sequence(struct loader *loader, int depth)
{
    json_auto_t *array = json_array();

    for (;;) {
        AUTO_EVENT yaml_event_t event = { 0 };

        if (next_event(loader, &event) < 0)
            return NULL;
        if (event.type == YAML_SEQUENCE_END_EVENT)
            return STEAL(array);
        if (json_array_append_new(array, load_value(loader, &event, depth + 1)) < 0)
            return NULL;
    }
}

/* JSON has only text keys, so kubectl prints the others: `on` becomes "true" and 1.10 "1.1". */
static char *key_text(const json_t *key, struct error *err)
{
    if (json_is_real(key))
        return xasprintf("%.*g", FLT_DIG + 1, json_real_value(key));
    if (json_is_integer(key) || json_is_boolean(key))
        return json_dumps(key, JSON_ENCODE_ANY);
    if (json_is_string(key) && strlen(json_string_value(key)) == json_string_length(key))
        return xstrdup(json_string_value(key));
    error_set(err, "a key must be text or a number%s",
              json_is_object(key) ? ": is this a template that was not rendered?" : "");
    return NULL;
}

/* Merges within merges copy the same keys at every level, so each copy counts. */
static int merge_map(struct loader *loader, json_t *object, json_t *map)
{
    const char *key;
    json_t *value;

    if (!json_is_object(map))
        return error_set(loader->err, "<< needs a map, or a list of maps");
    json_object_foreach (map, key, value) {
        loader->merged_bytes += strlen(key);
        if (++loader->merged_count > YAML_MAX_VALUES ||
            loader->merged_bytes > YAML_MAX_EXPANDED_BYTES)
            return error_set_code(loader->err, EFBIG, "<< merges more than %d keys or %d MiB",
                                  YAML_MAX_VALUES, YAML_MAX_EXPANDED_BYTES >> 20);
        json_object_set_nocheck(object, key, value);
    }
    return 0;
}

/* As in kubectl, merged keys replace those written before the "<<". */
static int merge(struct loader *loader, json_t *object, json_t *value)
{
    if (!json_is_array(value))
        return merge_map(loader, object, value);
    for (size_t left = json_array_size(value); left > 0; left--) {
        if (merge_map(loader, object, json_array_get(value, left - 1)) < 0)
            return -1;
    }
    return 0;
}

static int load_entry(struct loader *loader, json_t *object, const yaml_event_t *key_event,
                      int depth)
{
    AUTO_EVENT yaml_event_t event = { 0 };
    json_auto_t *key = load_value(loader, key_event, depth);
    AUTO_FREE char *name = key ? key_text(key, loader->err) : NULL;

    if (!name || next_event(loader, &event) < 0)
        return -1;

    json_auto_t *value = load_value(loader, &event, depth);

    if (!value)
        return -1;
    if (text_equal(name, "<<") && is_unquoted(key_event))
        return merge(loader, object, value);
    return json_object_set_nocheck(object, name, value);
}

static json_t *load_mapping(struct loader *loader, int depth)
{
    json_auto_t *object = json_object();

    for (;;) {
        AUTO_EVENT yaml_event_t event = { 0 };

        if (next_event(loader, &event) < 0)
            return NULL;
        if (event.type == YAML_MAPPING_END_EVENT)
            return STEAL(object);
        if (load_entry(loader, object, &event, depth + 1) < 0)
            return NULL;
    }
}

static void remember_place(struct loader *loader, const yaml_event_t *event, json_t *value)
{
    /* jansson has one true, one false and one null for all uses. */
    if (json_is_boolean(value) || json_is_null(value))
        return;
    /* An aliased scalar is the anchor's own, and has its place. */
    if (event->type == YAML_ALIAS_EVENT && !json_is_object(value) && !json_is_array(value))
        return;

    struct yaml_place *place =
        places_add(&loader->source->values, value, event->start_mark.line + 1);

    if (event->type == YAML_SCALAR_EVENT && json_is_number(value))
        place->number_text = xstrdup((const char *)event->data.scalar.value);
}

static size_t tag_length(const yaml_char_t *tag)
{
    return tag ? strlen((const char *)tag) : 0;
}

/* A tag counts, since a directive can make a short one stand for megabytes. */
static size_t event_bytes(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return event->data.scalar.length + tag_length(event->data.scalar.tag);
    if (event->type == YAML_SEQUENCE_START_EVENT)
        return tag_length(event->data.sequence_start.tag);
    return event->type == YAML_MAPPING_START_EVENT ? tag_length(event->data.mapping_start.tag) : 0;
}

/* Loads the value that `event` starts. */
static json_t *load_value(struct loader *loader, const yaml_event_t *event, int depth)
{
    const yaml_char_t *anchor = NULL;
    json_t *value;

    if (charge(loader, event_bytes(event), depth) < 0)
        return NULL;
    if (event->type == YAML_ALIAS_EVENT) {
        value = load_alias(loader, (const char *)event->data.alias.anchor, depth);
    } else if (event->type == YAML_SCALAR_EVENT) {
        anchor = event->data.scalar.anchor;
        value = load_scalar(event, loader->err);
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        anchor = event->data.sequence_start.anchor;
        value = load_sequence(loader, depth);
    } else {
        anchor = event->data.mapping_start.anchor;
        value = load_mapping(loader, depth);
    }
    if (!value)
        return NULL;
    if (anchor)
        json_object_set_nocheck(loader->anchors, (const char *)anchor, value);
    remember_place(loader, event, value);
    return value;
}

static int load_stream(struct loader *loader)
{
    for (;;) {
        AUTO_EVENT yaml_event_t event = { 0 };

        if (next_event(loader, &event) < 0)
            return -1;
        if (event.type == YAML_STREAM_END_EVENT)
            return 0;
        if (event.type == YAML_STREAM_START_EVENT)
            loader->encoding = event.data.stream_start.encoding;
        if (event.type == YAML_STREAM_START_EVENT || event.type == YAML_DOCUMENT_START_EVENT ||
            event.type == YAML_DOCUMENT_END_EVENT)
            continue;

        json_auto_t *document = load_value(loader, &event, 0);

        if (!document)
            return -1;
        if (!json_is_null(document))
            places_add(&loader->source->documents, document, event.start_mark.line + 1);
        /* Clearing would keep a large table, and go over it after every document. */
        json_decref(loader->anchors);
        loader->anchors = json_object();
    }
}

static int compare_places(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct yaml_place *)left)->value;
    uintptr_t b = (uintptr_t)((const struct yaml_place *)right)->value;

    return (a > b) - (a < b);
}

static int load_yaml(struct loader *loader)
{
    if (!yaml_parser_initialize(&loader->parser))
        abort();
    yaml_parser_set_input(&loader->parser, give_input, loader);
    loader->anchors = json_object();

    int result = load_stream(loader);
    struct yaml_places *values = &loader->source->values;

    if (values->count > 0)
        qsort(values->items, values->count, sizeof *values->items, compare_places);
    json_decref(loader->anchors);
    yaml_parser_delete(&loader->parser);
    return result;
}

/* Jansson would build them all first. No two commas, or two brackets, stand for one value. */
static bool has_too_many_values(const char *text)
{
    size_t commas = 0, brackets = 0;
    bool in_string = false;

    for (; *text; text++) {
        if (*text == '\\' && text[1]) {
            text++;
        } else if (*text == '"') {
            in_string = !in_string;
        } else if (!in_string) {
            commas += *text == ',';
            brackets += *text == '[' || *text == '{';
        }
    }
    return MAX(commas, brackets) > YAML_MAX_VALUES;
}

/* One JSON value after another, as jq prints them. */
static int load_json(struct loader *loader, const char *text, size_t length)
{
    const char *end = text + length;

    if (has_too_many_values(text))
        return refuse_value_count(loader->err);
    for (;;) {
        size_t used = strspn(text, JSON_SPACE);
        json_error_t why;

        loader->line += line_at(text, used) - 1;
        text += used;
        if (text == end)
            return 0;

        json_auto_t *document =
            json_loadb(text, (size_t)(end - text), JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &why);

        if (!document) {
            loader->line += (size_t)why.line - 1;
            return error_set(loader->err, "%s", why.text);
        }
        if (charge_tree(loader, document, 0) < 0)
            return -1;
        places_add(&loader->source->documents, document, loader->line);
        loader->line += line_at(text, (size_t)why.position) - 1;
        text += why.position;
    }
}

/*
 * As kubectl takes UTF-8: bytes that are not become U+FFFD, the last line is ended, and each of
 * several files that were joined may start with a byte order mark.
 */
static json_t *repair_text(const char *bytes, size_t length)
{
    AUTO_BUFFER struct buffer text = { 0 };
    const char *end = bytes + length;

    while (bytes < end) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        size_t size = (size_t)((newline ? newline : end) - bytes);
        size_t mark = size >= strlen(BOM) && text_starts_with(bytes, BOM) ? strlen(BOM) : 0;

        buffer_append(&text, bytes + mark, size - mark);
        buffer_append_text(&text, "\n");
        bytes = newline ? newline + 1 : end;
    }
    return json_string_lossy(buffer_text(&text));
}

static bool starts_as_json(const char *text)
{
    const char *brace = text + strspn(text, JSON_SPACE);

    return brace[0] == '{' && brace[1 + strspn(brace + 1, JSON_SPACE)] == '"';
}

int yaml_source_load(struct yaml_source *source, const char *bytes, size_t length,
                     struct error *err)
{
    const struct loader fresh = { .source = source, .line = 1, .err = err };
    struct loader loader = fresh;
    /* Text with NULs can only be UTF-16, which libyaml decodes. */
    json_auto_t *repaired = memchr(bytes, '\0', length) ? NULL : repair_text(bytes, length);

    if (repaired) {
        bytes = json_string_value(repaired);
        length = json_string_length(repaired);
    }

    bool is_json = repaired && starts_as_json(bytes);

    /* Most JSON is also YAML, and libyaml knows each value's line. But it folds Unicode breaks. */
    if (!is_json || !yaml_scalar_has_unicode_break(bytes)) {
        loader.bytes = bytes;
        loader.length = length;
        if (load_yaml(&loader) == 0)
            return 0;
        is_json = is_json && err->code != EFBIG;
    }
    if (is_json) {
        places_clear(&source->documents);
        places_clear(&source->values);
        loader = fresh;
        if (load_json(&loader, bytes, length) == 0)
            return 0;
    }
    return error_wrap(err, "%s:%zu", source->name, loader.line);
}

const struct yaml_place *yaml_source_find(const struct yaml_source *source, const json_t *value)
{
    const struct yaml_place wanted = { .value = (json_t *)value };

    if (source->values.count == 0)
        return NULL;
    return bsearch(&wanted, source->values.items, source->values.count, sizeof wanted,
                   compare_places);
}

void yaml_source_free(struct yaml_source *source)
{
    places_clear(&source->documents);
    places_clear(&source->values);
    free(source->name);
    free(source);
}
