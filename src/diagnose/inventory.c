#include <kubefpga/diagnose/inventory.h>

#include "reading.h"

#include <kubefpga/base/map.h>

static char *function_key(const char *interface_id, const char *afu_id)
{
    return xasprintf("%s/%s", interface_id, afu_id);
}

/* By both IDs, the array of the mappings that have them. */
static json_t *index_functions(const json_t *mappings)
{
    json_t *index = json_object();

    JSON_EACH (mapping, mappings) {
        AUTO_FREE char *key = function_key(JSON_TEXT_AT(mapping, "spec", "interfaceId"),
                                           JSON_TEXT_AT(mapping, "spec", "afuId"));

        if (!JSON_AT(mapping, "spec", "afuId"))
            continue;
        if (!json_object_get(index, key))
            json_object_set_new(index, key, json_array());
        json_array_append(json_object_get(index, key), mapping);
    }
    return index;
}

/* Several mappings may name one function. The holder's own comes first, then one of this mode. */
static const char *choose_name(const json_t *candidates, const json_t *status)
{
    const char *name = NULL;
    int best = -1;

    JSON_EACH (mapping, candidates) {
        bool of_holder =
            text_equal(OBJECT_NAMESPACE(mapping), JSON_TEXT_AT(status, "holder", "namespace"));
        bool of_mode =
            text_equal(JSON_TEXT_AT(mapping, "spec", "mode"), JSON_TEXT_AT(status, "mode"));
        int rank = 2 * of_holder + of_mode;

        if (rank > best) {
            best = rank;
            name = OBJECT_NAME(mapping);
        }
    }
    return name;
}

/* An AOCX is mapped by its hash, which the port itself does not show. */
static const char *function_name(const json_t *device, const json_t *index)
{
    const json_t *status = JSON_AT(device, "status");
    const json_t *granted = JSON_AT(device, "spec", "function");
    const char *store_id = JSON_TEXT_AT(status, "bitstream", "storeId");
    const char *loaded = store_id[0] ? store_id : JSON_TEXT_AT(status, "afuId");
    AUTO_FREE char *key = function_key(JSON_TEXT_AT(status, "interfaceId"), loaded);

    if (JSON_TEXT_AT(granted, "name")[0] && text_equal(JSON_TEXT_AT(granted, "afuId"), loaded))
        return JSON_TEXT_AT(granted, "name");
    return choose_name(json_object_get(index, key), status);
}

static json_t *describe_device(const json_t *device, const json_t *index)
{
    static const char *const copied[] = {
        "id",     "pciAddress",   "driver",     "mode",      "interfaceId",        "afuId",
        "holder", "programCount", "powerWatts", "throttled", "temperatureCelsius",
    };
    const json_t *status = JSON_AT(device, "status");
    json_t *row = json_pack(
        "{s:s, s:s, s:b, s:b, s:b, s:s*, s:s*}", "name", OBJECT_NAME(device), "node",
        JSON_TEXT_AT(device, "spec", "nodeName"), "emulated", reading_device_is_emulated(device),
        "healthy", json_is_true(JSON_AT(status, "healthy")), "offered",
        !reading_condition(device, "Offered", "False"), "reason", reading_device_trouble(device),
        "function", function_name(device, index));

    for (size_t i = 0; i < ARRAY_SIZE(copied); i++)
        json_object_set(row, copied[i], JSON_AT(status, copied[i]));
    return row;
}

static void append_row(const char *key, void *row, void *rows)
{
    (void)key;
    json_array_append_new(rows, row);
}

json_t *inventory_describe(const json_t *devices, const json_t *mappings)
{
    json_auto_t *index = index_functions(mappings);
    struct map ordered = { 0 };
    json_t *rows = json_array();

    JSON_EACH (device, devices) {
        AUTO_FREE char *key = xasprintf("%s %s %s", JSON_TEXT_AT(device, "spec", "nodeName"),
                                        JSON_TEXT_AT(device, "status", "id"), OBJECT_NAME(device));

        json_decref(map_put(&ordered, key, describe_device(device, index)));
    }
    map_each(&ordered, append_row, rows);
    map_clear(&ordered, NULL);
    return rows;
}
