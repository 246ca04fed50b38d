#include "element.h"

#include <kubefpga/base/text.h>

#include <limits.h>

const char *element_tag_name(enum tag tag)
{
    static const char *const names[TAG_COUNT] = {
        [TAG_SYSTEM] = "system",   [TAG_CPU] = "cpu", [TAG_PCI] = "pci",
        [TAG_PCILINK] = "pcilink", [TAG_GPU] = "gpu", [TAG_XGMI] = "xgmi",
        [TAG_NVLINK] = "nvlink",   [TAG_C2C] = "c2c", [TAG_NIC] = "nic",
        [TAG_NET] = "net",
    };

    return names[tag];
}

struct element *element_add(struct element *parent, enum tag tag)
{
    struct element *element = xmalloc(sizeof *element);

    *element = (struct element){ .tag = tag, .attributes = json_object(), .parent = parent };
    if (!parent)
        return element;
    if (parent->last_child)
        parent->last_child->next_sibling = element;
    else
        parent->first_child = element;
    parent->last_child = element;
    return element;
}

struct element *element_copy(struct element *parent, const struct element *original)
{
    struct element *copy = element_add(parent, original->tag);

    json_object_update(copy->attributes, original->attributes);
    for (const struct element *child = original->first_child; child; child = child->next_sibling)
        element_copy(copy, child);
    return copy;
}

void element_free(struct element *root)
{
    while (root->first_child) {
        struct element *child = root->first_child;

        root->first_child = child->next_sibling;
        element_free(child);
    }
    json_decref(root->attributes);
    free(root);
}

struct element *element_next(const struct element *element)
{
    if (element->first_child)
        return element->first_child;
    while (element && !element->next_sibling)
        element = element->parent;
    return element ? element->next_sibling : NULL;
}

struct element *element_child(const struct element *parent, enum tag tag)
{
    struct element *child = parent->first_child;

    while (child && child->tag != tag)
        child = child->next_sibling;
    return child;
}

struct element *element_find_pci(const struct element *root, const char *bus_id)
{
    for (struct element *element = element_next(root); element; element = element_next(element)) {
        if (element->tag == TAG_PCI && text_equal(element_text(element, "busid"), bus_id))
            return element;
    }
    return NULL;
}

const char *element_text(const struct element *element, const char *name)
{
    return JSON_TEXT_AT(element->attributes, name);
}

int element_number(const struct element *element, const char *name, int fallback)
{
    const char *text = element_text(element, name);
    char *end = NULL;
    long long number = strtoll(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);

    return end == text || *end || number < INT_MIN || number > INT_MAX ? fallback : (int)number;
}

void element_set(struct element *element, const char *name, const char *text)
{
    json_object_set_new(element->attributes, name, json_string_lossy(text));
}

void element_set_number(struct element *element, const char *name, int number)
{
    json_object_set_new(element->attributes, name, json_sprintf("%d", number));
}
