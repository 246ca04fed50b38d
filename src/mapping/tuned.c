#include "tuned.h"

#include "operations.h"

#include <kubefpga/base/text.h>

#define GETS_NONE "it gets no " TUNING_VARIABLE ", since "

enum {
    /* A merge that comes out too long costs as much as one that is used. */
    MAX_MERGED_SIZE = TUNING_MAX_POD_SIZE + TUNING_MAX_TEXT_SIZE
};

static bool has_text(struct pod_part object, const char *key, const char *text, size_t length)
{
    const json_t *value = pod_member(object, key).json;

    return json_string_length(value) == length && text_equal(json_string_value(value), text);
}

/* The last entry of that name, which is the one that counts. */
static struct pod_part own_variable(struct pod_part env)
{
    for (size_t i = json_array_size(env.json); i > 0; i--) {
        struct pod_part entry = pod_item(env, i - 1);

        if (!pod_is_absent(entry) &&
            has_text(entry, "name", TUNING_VARIABLE, strlen(TUNING_VARIABLE)))
            return entry;
    }
    return (struct pod_part){ 0 };
}

static void warn_of_invalid(const struct tuning_selection *selection, const char *container,
                            struct patch *patch)
{
    for (size_t i = 0; i < selection->count; i++) {
        const struct tuning *tuning = selection->items[i];

        if (tuning->problem) {
            operations_warn(patch, container, TUNING_KIND " \"%s\" is ignored: %s", tuning->name,
                            tuning->problem);
            return;
        }
    }
}

static void warn_of_collision(const struct tuning_collision *collision, const char *container,
                              struct patch *patch)
{
    if (collision->winner)
        operations_warn(patch, container,
                        TUNING_KIND "s \"%s\" and \"%s\" differ on %s in precision %u for the "
                                    "device \"%s\"; the first wins",
                        collision->winner->name, collision->loser->name,
                        collision->entry->values.kernel->name, collision->entry->precision,
                        collision->entry->device.name);
}

/* A second pass finds the values of the first, and counts them towards the pod's limit again. */
static void keep_own(struct tuned_pod *pod, struct pod_part own, const struct buffer *text,
                     const char *container, struct patch *patch)
{
    if (text && has_text(own, "value", text->data, text->length))
        pod->size += text->length;
    else
        operations_warn(patch, container,
                        "it keeps its own " TUNING_VARIABLE ", which is not what its " TUNING_KIND
                        "s give");
}

static bool fits(const struct tuned_pod *pod, const struct buffer *text, const char *container,
                 struct patch *patch)
{
    if (pod->selection.overflowed)
        operations_warn(patch, container, GETS_NONE "more than %d " TUNING_KIND "s apply to it",
                        TUNING_MAX_SELECTED);
    else if (text && text->length > TUNING_MAX_TEXT_SIZE)
        operations_warn(patch, container, GETS_NONE "its entries take more than %d bytes",
                        TUNING_MAX_TEXT_SIZE);
    else if (!text || pod->size + text->length > TUNING_MAX_POD_SIZE)
        operations_warn(patch, container,
                        GETS_NONE "the pod's would take more than %d bytes in all",
                        TUNING_MAX_POD_SIZE);
    else
        return true;
    return false;
}

static bool have_same_functions(const struct resolved_container *a,
                                const struct resolved_container *b)
{
    if (a->function_count != b->function_count)
        return false;
    for (size_t i = 0; i < a->function_count; i++) {
        if (a->functions[i].mapping != b->functions[i].mapping)
            return false;
    }
    return true;
}

static void select_for(struct tuned_pod *pod, const struct resolved_container *container)
{
    if (pod->selected_for && have_same_functions(pod->selected_for, container))
        return;
    tuned_pod_release(pod);
    pod->selected_for = container;
    for (size_t i = 0; i < container->function_count; i++)
        tuning_catalog_select(pod->catalog, pod->namespace, container->functions[i].mapping->name,
                              &pod->selection);
    pod->text = NULL;
    if (pod->selection.count <= 1 || pod->merged_size <= MAX_MERGED_SIZE)
        pod->text = tuning_selection_text(&pod->selection, &pod->merged, &pod->collision);
    pod->merged_size += pod->merged.length;
}

const struct buffer *tuned_value(struct tuned_pod *pod, const struct resolved_container *container,
                                 struct pod_part env, struct patch *patch)
{
    const char *name = container->demand->name;
    bool is_first = !pod->selected_for;

    if (!pod->catalog)
        return NULL;
    select_for(pod, container);
    if (is_first && pod->selection.left_out > 0)
        operations_warn(patch, name,
                        "it may miss entries, since the namespace is past its share of " TUNING_KIND
                        "s by %zu; `kubectl get kerneltunings` shows which are left out",
                        pod->selection.left_out);
    if (pod->selection.count == 0 && !pod->selection.overflowed)
        return NULL;

    const struct buffer *text = pod->text;
    struct pod_part own = own_variable(env);

    if (own.json) {
        keep_own(pod, own, text, name, patch);
        return NULL;
    }
    warn_of_invalid(&pod->selection, name, patch);
    if (!fits(pod, text, name, patch) || text->length == 0)
        return NULL;
    warn_of_collision(&pod->collision, name, patch);
    pod->size += text->length;
    if (pod->selection.count == 1)
        return &pod->selection.items[0]->quoted;
    if (pod->quoted.length == 0)
        buffer_append_json_string(&pod->quoted, text->data, text->length);
    return &pod->quoted;
}

void tuned_pod_release(struct tuned_pod *pod)
{
    tuning_selection_release(&pod->selection);
    buffer_release(&pod->merged);
    buffer_release(&pod->quoted);
}
