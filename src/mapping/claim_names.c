#include <kubefpga/mapping/claim_names.h>

#include <kubefpga/base/text.h>

#include <stdio.h>

#define CLASS_SUFFIX "." DRA_DRIVER

bool claim_name_is_ours(const char *name)
{
    if (!text_starts_with(name, CLAIM_NAME_PREFIX))
        return false;

    const char *number = name + strlen(CLAIM_NAME_PREFIX);
    return number[0] && !number[strspn(number, "0123456789")];
}

struct object_name claim_class_name(const char *mapping)
{
    struct object_name name;

    snprintf(name.text, sizeof name.text, "%.*s" CLASS_SUFFIX, CLAIM_MAX_NAME_LENGTH, mapping);
    return name;
}

struct object_name claim_class_mapping(const char *class_name)
{
    struct object_name mapping = { "" };

    if (text_ends_with(class_name, CLASS_SUFFIX) && strlen(class_name) < sizeof mapping.text)
        memcpy(mapping.text, class_name, strlen(class_name) - strlen(CLASS_SUFFIX));
    return mapping;
}

struct object_name claim_template_name(const char *mapping, unsigned units)
{
    struct object_name name;

    snprintf(name.text, sizeof name.text, CLAIM_NAME_PREFIX "%u-%.*s", units, CLAIM_MAX_NAME_LENGTH,
             mapping);
    return name;
}

struct object_name claim_template_mapping(const char *template_name, unsigned *units)
{
    struct object_name mapping = { "" };
    char *end;

    if (!text_starts_with(template_name, CLAIM_NAME_PREFIX))
        return mapping;

    const char *digits = template_name + strlen(CLAIM_NAME_PREFIX);
    unsigned long count = strtoul(digits, &end, 10);
    if (digits[0] < '1' || digits[0] > '9' || count > CLAIM_MAX_REQUESTS || *end != '-' ||
        strlen(end + 1) > CLAIM_MAX_NAME_LENGTH)
        return mapping;
    TEXT_COPY(mapping.text, end + 1);
    if (units)
        *units = (unsigned)count;
    return mapping;
}
