#include <kubefpga/objects/bitstream.h>

#include <kubefpga/base/text.h>
#include <kubefpga/objects/device.h>

const struct kube_resource kube_bitstreams = { DEVICE_API_VERSION, "bitstreams" };

struct declaration declaration_from_json(const json_t *object)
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

static const char *interface_of(const void *object)
{
    return JSON_TEXT_AT(object, "spec", "interfaceId");
}

static const char *afu_of(const void *object)
{
    return JSON_TEXT_AT(object, "spec", "afuId");
}

struct kube_informer *declarations_watch(struct kube_client *client,
                                         void (*changed)(const char *name, const void *before,
                                                         const void *after, void *context),
                                         void *context)
{
    const struct kube_informer_options options = {
        .target = { .resource = &kube_bitstreams },
        .indexes = { { "interface", interface_of }, { "afu", afu_of } },
        .changed = changed,
        .context = context,
    };

    return kube_informer_start(client, &options);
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
    struct declarations found = {
        .cached = afu_id ? kube_informer_find(informer, "afu", afu_id)
                         : kube_informer_find(informer, "interface", interface_id),
    };

    found.items = xcalloc(found.cached.count, sizeof *found.items);
    for (size_t i = 0; i < found.cached.count; i++) {
        const json_t *object = found.cached.items[i];

        if (!interface_id || text_equal(interface_id, interface_of(object)))
            found.items[found.count++] = declaration_from_json(object);
    }
    qsort(found.items, found.count, sizeof *found.items, compare);
    return found;
}

struct declarations declarations_as_listed(const json_t *objects)
{
    struct declarations all = { .count = json_array_size(objects) };

    all.items = xcalloc(all.count, sizeof *all.items);
    for (size_t i = 0; i < all.count; i++)
        all.items[i] = declaration_from_json(json_array_get(objects, i));
    return all;
}

struct declarations declarations_from_json(const json_t *objects)
{
    struct declarations all = declarations_as_listed(objects);

    qsort(all.items, all.count, sizeof *all.items, compare);
    return all;
}

void declarations_release(struct declarations *declarations)
{
    kube_items_release(&declarations->cached);
    free(declarations->items);
}

const struct declaration *declarations_winner(const struct declarations *declarations, size_t index)
{
    const struct declaration *items = declarations->items;

    while (index > 0 && declaration_same_function(&items[index - 1], &items[index]))
        index--;
    return &items[index];
}
