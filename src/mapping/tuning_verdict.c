#include <kubefpga/mapping/tuning_verdict.h>

#include "nearest.h"

static int check_functions(const struct tuning *tuning, const struct catalog_view *view,
                           struct error *problem)
{
    for (size_t i = 0; i < tuning->function_count; i++) {
        const char *name = tuning->functions[i];

        if (catalog_view_find_name(view, name))
            continue;

        const struct mapping *nearest = nearest_mapping(view, name);
        return error_set(problem,
                         "no container gets it for the function %s, since namespace \"%.63s\" has "
                         "no mapping of that name%s%s",
                         name, view->namespace, nearest ? "; the nearest is " : "",
                         nearest ? nearest->name : "");
    }
    return 0;
}

struct tuning_verdict tuning_verdict(struct tuning_catalog *catalog, const char *name,
                                     const struct catalog_view *view)
{
    bool is_left_out;
    AUTO(tuning_release)
    struct tuning *tuning = tuning_catalog_find(catalog, view->namespace, name, &is_left_out);
    struct tuning_verdict verdict = { 0 };

    if (is_left_out) {
        verdict.reason = "OverShare";
        error_set(&verdict.problem,
                  "no container gets it, since a namespace may have %d " TUNING_KIND "s with %d "
                  "entries in all, and older ones come first; delete or shorten some",
                  TUNING_SHARE_OBJECTS, TUNING_SHARE_ENTRIES);
    } else if (!tuning || tuning->is_outline) {
        return verdict;
    } else if (tuning->problem) {
        verdict.reason = "Invalid";
        error_set(&verdict.problem, "no container gets it: %s", tuning->problem);
    } else if (check_functions(tuning, view, &verdict.problem) < 0) {
        verdict.reason = "UnknownFunction";
    } else {
        verdict.reason = "Accepted";
    }
    return verdict;
}
