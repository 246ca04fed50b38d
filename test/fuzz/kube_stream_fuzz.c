/* However a list arrives, it must yield the items that jansson finds in the whole of it. */
#include "base/scanner.h"
#include "kube/object.h"
#include "kube/stream.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/pick.h>

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct kube_target whole_pods = { &kube_pods, .fields = { kube_every_field } };

static int collect_item(const struct buffer *text, void *items, struct error *err)
{
    json_t *item = NULL;

    if (object_read_item(&whole_pods, text, &item, err) < 0)
        return -1;
    return json_array_append_new(items, item);
}

static int collect_event(const struct buffer *text, void *events, struct error *err)
{
    return json_array_append_new(events, object_read_event(&whole_pods, text, err));
}

/* Jansson passes over a NUL after a number, and nests deeper than the picker. */
static bool is_comparable(const char *bytes, size_t size)
{
    size_t brackets = 0;

    for (size_t i = 0; i < size; i++)
        brackets += bytes[i] == '{' || bytes[i] == '[';
    return brackets < SCANNER_MAX_DEPTH && size < PICK_MAX_VALUES && !memchr(bytes, '\0', size);
}

/* As the API server makes them: no other array at the top, and only objects in this one. */
static bool is_list(json_t *whole)
{
    const json_t *items = JSON_AT(whole, "items");
    const char *key;
    json_t *value;

    json_object_foreach (whole, key, value) {
        if (json_is_array(value) && value != items)
            return false;
    }
    for (size_t i = 0; i < json_array_size(items); i++) {
        if (!json_is_object(json_array_get(items, i)))
            return false;
    }
    return json_is_array(items);
}

static void check_list(const char *bytes, size_t size, size_t split)
{
    struct error err = { 0 };
    json_auto_t *items = json_array();
    struct list_stream stream = { .visit = collect_item, .context = items };
    bool fed = list_stream_feed(&stream, bytes, split, &err) == 0 &&
               list_stream_feed(&stream, bytes + split, size - split, &err) == 0;
    json_auto_t *envelope = fed ? list_stream_finish(&stream, &err) : NULL;
    json_auto_t *whole = json_loadb(bytes, size, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);

    list_stream_release(&stream);
    if (!is_list(whole) || !is_comparable(bytes, size))
        return;
    json_object_set(envelope, "items", items);
    if (!json_equal(envelope, whole))
        abort();
}

static void read_watch(const char *bytes, size_t size, size_t split)
{
    struct error err = { 0 };
    json_auto_t *events = json_array();
    struct line_stream stream = { .visit = collect_event, .context = events };

    if (line_stream_feed(&stream, bytes, split, &err) == 0)
        line_stream_feed(&stream, bytes + split, size - split, &err);
    line_stream_release(&stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err = { 0 };

    if (size == 0)
        return 0;
    log_configure("error", NULL, &err);
    check_list((const char *)data, size, data[size / 2] * size / 256);
    read_watch((const char *)data, size, size / 2);
    return 0;
}
