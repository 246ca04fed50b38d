#include "advice.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resolve.h>

#include <sys/param.h>

enum {
    MAX_LISTED = 10,
    MAX_COMPARED = 63, /* no resource name is longer, after its prefix */
};

/* Levenshtein's. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t a_length = strnlen(a, MAX_COMPARED);
    size_t b_length = strnlen(b, MAX_COMPARED);
    size_t row[MAX_COMPARED + 1];

    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t diagonal = row[0];

        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            size_t replaced = diagonal + (a[i - 1] != b[j - 1]);

            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}

static const struct mapping *nearest_mapping(const struct catalog_view *view, const char *name)
{
    const struct mapping *nearest = NULL;
    size_t least = SIZE_MAX;

    for (size_t i = 0; i < view->count; i++) {
        size_t distance = edit_distance(name, view->mappings[i]->name);

        if (distance < least && catalog_view_is_usable(view, view->mappings[i])) {
            least = distance;
            nearest = view->mappings[i];
        }
    }
    return nearest;
}

static bool has_function(const struct mapping *mapping, const char *afu_id)
{
    for (size_t i = 0; i < mapping->build_count; i++) {
        if (text_equal(mapping->builds[i].afu_id, afu_id))
            return true;
    }
    return false;
}

/* Lists the usable mappings; with an afu_id, only those of that function. */
static void list_names(const struct catalog_view *view, const char *afu_id, struct buffer *out)
{
    size_t count = 0;

    for (size_t i = 0; i < view->count; i++) {
        const struct mapping *mapping = view->mappings[i];

        if (!catalog_view_is_usable(view, mapping) || (afu_id && !has_function(mapping, afu_id)))
            continue;
        if (++count <= MAX_LISTED)
            buffer_printf(out, "%s%s", count > 1 ? ", " : "", mapping->name);
    }
    if (count > MAX_LISTED)
        buffer_printf(out, " and %zu more", count - MAX_LISTED);
}

static int deny_obsolete(const struct catalog_view *view, const char *name, struct error *denial)
{
    AUTO_BUFFER struct buffer names = { 0 };

    list_names(view, strrchr(name, '-') + 1, &names);
    return error_set_code(denial, RESOLVE_UNMAPPED,
                          "%s is an obsolete form of name, replaced by " RESOURCE_PREFIX
                          "<name of an AcceleratorFunction>; for this AFU ID, namespace \"%.63s\" "
                          "has: %s",
                          name, view->namespace, names.length > 0 ? names.data : "none");
}

int advice_deny_unknown(const struct catalog_view *view, const char *name, struct error *denial)
{
    if (resource_is_obsolete(name))
        return deny_obsolete(view, name, denial);

    const struct mapping *nearest = nearest_mapping(view, name + strlen(RESOURCE_PREFIX));
    if (!nearest)
        return error_set_code(denial, RESOLVE_UNMAPPED,
                              "%s is not mapped in namespace \"%.63s\", which has no usable "
                              "AcceleratorFunction or FpgaRegion",
                              name, view->namespace);

    AUTO_BUFFER struct buffer names = { 0 };
    list_names(view, NULL, &names);
    return error_set_code(denial, RESOLVE_UNMAPPED,
                          "%s is not mapped in namespace \"%.63s\"; did you mean " RESOURCE_PREFIX
                          "%s? Usable names: %s",
                          name, view->namespace, nearest->name, buffer_text(&names));
}
