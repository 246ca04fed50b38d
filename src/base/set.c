/* On glibc's balanced trees, whose cost no choice of keys can make worse. */
#include <kubefpga/base/set.h>

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct walk {
    set_visitor *visit;
    void *context;
};

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void *set_get(const struct set *set, const char *key)
{
    void **found = tfind(&key, &set->root, compare_keys);

    return found ? *found : NULL;
}

void *set_put(struct set *set, void *member)
{
    void **place = tfind(member, &set->root, compare_keys);

    if (place) {
        void *replaced = *place;

        *place = member;
        return replaced;
    }
    if (!tsearch(member, &set->root, compare_keys))
        abort();
    set->count++;
    return NULL;
}

void *set_remove(struct set *set, const char *key)
{
    void *member = set_get(set, key);

    if (member) {
        tdelete(member, &set->root, compare_keys);
        set->count--;
    }
    return member;
}

static void visit_node(const void *node, VISIT order, void *closure)
{
    const struct walk *walk = closure;

    /* twalk's "postorder" is the visit between a node's two subtrees. */
    if (order == postorder || order == leaf)
        walk->visit(*(void *const *)node, walk->context);
}

void set_each(const struct set *set, set_visitor *visit, void *context)
{
    struct walk walk = { visit, context };

    twalk_r(set->root, visit_node, &walk);
}

static void keep_member(void *member)
{
    (void)member;
}

void set_clear(struct set *set, void (*free_member)(void *))
{
    tdestroy(set->root, free_member ?: keep_member);
    *set = (struct set){ 0 };
}
