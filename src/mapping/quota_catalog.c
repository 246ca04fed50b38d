#include <kubefpga/mapping/quota_catalog.h>

#include "operations.h"

#include <kubefpga/base/map.h>

struct quota_catalog {
    pthread_rwlock_t lock;
    struct map namespaces; /* to a struct map of quotas by name, which is never empty */
};

struct review {
    const struct catalog_view *view;
    const struct resolution *resolution;
    bool claims;
    struct error denial;
    struct error warning;
};

struct quota_catalog *quota_catalog_new(void)
{
    struct quota_catalog *catalog = xcalloc(1, sizeof *catalog);

    catalog->lock = RWLOCK_WRITERS_FIRST;
    return catalog;
}

static void free_quota(void *quota)
{
    quota_free(quota);
}

static void free_namespace(void *quotas)
{
    map_clear(quotas, free_quota);
    free(quotas);
}

void quota_catalog_free(struct quota_catalog *catalog)
{
    if (!catalog)
        return;
    map_clear(&catalog->namespaces, free_namespace);
    pthread_rwlock_destroy(&catalog->lock);
    free(catalog);
}

void quota_catalog_put(struct quota_catalog *catalog, const char *namespace, struct quota *quota)
{
    pthread_rwlock_wrlock(&catalog->lock);
    struct map *quotas = map_get(&catalog->namespaces, namespace);

    if (!quotas) {
        quotas = xcalloc(1, sizeof *quotas);
        map_put(&catalog->namespaces, namespace, quotas);
    }
    quota_free(map_put(quotas, quota->name, quota));
    pthread_rwlock_unlock(&catalog->lock);
}

void quota_catalog_remove(struct quota_catalog *catalog, const char *namespace, const char *name)
{
    pthread_rwlock_wrlock(&catalog->lock);
    struct map *quotas = map_get(&catalog->namespaces, namespace);

    if (quotas)
        quota_free(map_remove(quotas, name));
    if (quotas && quotas->count == 0)
        free_namespace(map_remove(&catalog->namespaces, namespace));
    pthread_rwlock_unlock(&catalog->lock);
}

static void review_quota(const char *name, void *value, void *context)
{
    const struct quota *quota = value;
    struct review *review = context;

    (void)name;
    for (size_t i = 0; i < quota->key_count; i++) {
        if (!review->denial.text[0])
            quota_check_pod(quota, i, review->view, review->resolution, &review->denial);
        if (!review->warning.text[0])
            quota_check_key(quota, i, review->view, review->claims, &review->warning);
    }
}

static int review_quotas(const struct map *quotas, struct review *review, struct patch *patch,
                         struct error *denial)
{
    map_each(quotas, review_quota, review);
    if (review->denial.text[0])
        return error_set_code(denial, RESOLVE_BAD_POD, "the pod would get round its quota. %s",
                              review->denial.text);
    if (review->warning.text[0])
        operations_warn_of_pod(patch, review->warning.text);
    return 0;
}

int quota_catalog_admit(const struct patch_options *options, const struct catalog_view *view,
                        const struct resolution *resolution, struct patch *patch,
                        struct error *denial)
{
    struct quota_catalog *catalog = options->quotas;
    int result = 0;

    if (!catalog)
        return 0;
    pthread_rwlock_rdlock(&catalog->lock);
    const struct map *quotas = map_get(&catalog->namespaces, view->namespace);

    if (quotas) {
        struct review review = { view, resolution, .claims = options->claims };

        result = review_quotas(quotas, &review, patch, denial);
    }
    pthread_rwlock_unlock(&catalog->lock);
    return result;
}
