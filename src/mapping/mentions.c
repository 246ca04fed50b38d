#include <kubefpga/mapping/mentions.h>

#include "quantity.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resource.h>

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

/* One step of the path from the object to a value. */
struct step {
    const struct step *parent;
    const json_t *value;
    const char *key; /* NULL in a list */
    size_t index;
};

struct search {
    const json_t *pod;
    json_t *found;
};

static void append_path(struct buffer *out, const struct step *step)
{
    if (!step->parent)
        return;
    append_path(out, step->parent);
    if (step->key)
        buffer_printf(out, "%s%.63s", out->length > 0 ? "." : "", step->key);
    else
        buffer_printf(out, "[%zu]", step->index);
}

static void note(struct search *search, const char *resource, const struct step *place)
{
    AUTO_BUFFER struct buffer path = { 0 };

    if (json_object_get(search->found, resource))
        return;
    append_path(&path, place);
    json_object_set_new(search->found, resource, json_string_lossy(buffer_text(&path)));
}

static void search_text(struct search *search, const char *text, const struct step *place)
{
    while ((text = strstr(text, RESOURCE_PREFIX))) {
        const char *name = text + strlen(RESOURCE_PREFIX);
        const char *end = name + strspn(name, NAME_LETTERS);
        AUTO_FREE char *resource = xstrndup(text, (size_t)(end - text));

        text = end;
        /* The mappings' apiVersions have the same prefix. */
        if (!TEXT_IS_ONE_OF(resource, RESOURCE_PREFIX "v1", RESOURCE_PREFIX "v2"))
            note(search, resource, place);
    }
}

/* Our labels, taints and attributes have this prefix too, but no count. */
static bool asks_for_function(const char *key, const json_t *value)
{
    unsigned count;

    return text_starts_with(key, RESOURCE_FUNCTION_PREFIX) && quantity_read_count(value, &count);
}

/* Whether this is the limits or the requests of one of the pod's containers. */
static bool is_resolved(const json_t *pod, const struct step *step)
{
    const struct step *resources = step->parent;
    const struct step *container = resources ? resources->parent : NULL;
    const struct step *list = container ? container->parent : NULL;

    return list && TEXT_IS_ONE_OF(step->key, "limits", "requests") &&
           text_equal(resources->key, "resources") &&
           (list->value == JSON_AT(pod, "spec", "containers") ||
            list->value == JSON_AT(pod, "spec", "initContainers"));
}

/* The YAML reader bounds the depth. */
static void search_value(struct search *search, const struct step *step)
{
    const char *key;
    const json_t *value;

    if (text_equal(step->key, "metadata") || is_resolved(search->pod, step))
        return;
    if (!search->pod)
        search_text(search, json_text_or_empty(step->value), step);
    for (size_t i = 0; i < json_array_size(step->value); i++)
        search_value(search, &(struct step){ step, json_array_get(step->value, i), NULL, i });
    json_object_foreach ((json_t *)step->value, key, value) {
        search_text(search, key, step);
        if (asks_for_function(key, value))
            note(search, key, step);
        search_value(search, &(struct step){ step, value, key, 0 });
    }
}

json_t *mentions_find(const json_t *object, const json_t *pod)
{
    struct search search = { pod, json_object() };

    search_value(&search, &(struct step){ .value = object });
    return search.found;
}
