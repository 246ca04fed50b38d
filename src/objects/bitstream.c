#include <kubefpga/objects/bitstream.h>

#include <kubefpga/base/text.h>
#include <kubefpga/objects/device.h>

const struct kube_resource kube_bitstreams = { DEVICE_API_VERSION, "bitstreams" };

struct declaration declaration_from_json(json_t *object)
{
    const json_t *spec = JSON_AT(object, "spec");

    return (struct declaration){
        .object = object,
        .name = JSON_TEXT_AT(object, "metadata", "name"),
        .interface_id = JSON_TEXT_AT(spec, "interfaceId"),
        .afu_id = JSON_TEXT_AT(spec, "afuId"),
        .url = JSON_TEXT_AT(spec, "url"),
        .sha256 = JSON_TEXT_AT(spec, "sha256"),
        .signature = JSON_TEXT_AT(spec, "signature"),
    };
}

bool declaration_same_function(const struct declaration *a, const struct declaration *b)
{
    return text_equal(a->interface_id, b->interface_id) && text_equal(a->afu_id, b->afu_id);
}

static void *keep_object(json_t *object, void *context)
{
    (void)context;
    json_object_del(JSON_AT(object, "metadata"), "managedFields");
    return json_incref(object);
}

static void drop_object(void *object)
{
    json_decref(object);
}

struct kube_informer *declarations_watch(struct kube_client *client,
                                         void (*changed)(const char *name, const void *before,
                                                         const void *after, void *context),
                                         void *context)
{
    const struct kube_informer_options options = {
        .target = { .resource = &kube_bitstreams },
        .compact = keep_object,
        .free_item = drop_object,
        .changed = changed,
        .context = context,
    };

    return kube_informer_start(client, &options);
}

struct search {
    const char *interface_id;
    const char *afu_id;
    struct declarations found;
};

static void add_if_wanted(const char *name, const void *item, void *context)
{
    const struct declaration declaration = declaration_from_json((json_t *)item);
    struct search *search = context;
    struct declarations *found = &search->found;

    (void)name;
    if ((search->interface_id && !text_equal(search->interface_id, declaration.interface_id)) ||
        (search->afu_id && !text_equal(search->afu_id, declaration.afu_id)))
        return;
    found->items = xreallocarray(found->items, found->count + 1, sizeof *found->items);
    found->items[found->count++] = declaration;
    json_incref(declaration.object);
}

static const char *creation_time(const struct declaration *declaration)
{
    return JSON_TEXT_AT(declaration->object, "metadata", "creationTimestamp");
}

static int compare(const void *left, const void *right)
{
    const struct declaration *a = left;
    const struct declaration *b = right;
    int order = strcmp(a->interface_id, b->interface_id);

    if (order == 0)
        order = strcmp(a->afu_id, b->afu_id);
    if (order == 0)
        order = strcmp(creation_time(a), creation_time(b));
    return order != 0 ? order : strcmp(a->name, b->name);
}

struct declarations declarations_find(struct kube_informer *informer, const char *interface_id,
                                      const char *afu_id)
{
    struct search search = { .interface_id = interface_id, .afu_id = afu_id };

    kube_informer_each(informer, add_if_wanted, &search);
    if (search.found.count > 1)
        qsort(search.found.items, search.found.count, sizeof *search.found.items, compare);
    return search.found;
}

void declarations_release(struct declarations *declarations)
{
    for (size_t i = 0; i < declarations->count; i++)
        json_decref(declarations->items[i].object);
    free(declarations->items);
}

const struct declaration *declarations_winner(const struct declarations *declarations, size_t index)
{
    const struct declaration *items = declarations->items;

    while (index > 0 && declaration_same_function(&items[index - 1], &items[index]))
        index--;
    return &items[index];
}
