/* From bytes to JSON values, remembering where each came from. */
#pragma once

#include <kubefpga/base/yaml.h>

struct yaml_place {
    json_t *value; /* holds a reference, so that no other value can take its address */
    size_t line;
};

struct yaml_places {
    struct yaml_place *items;
    size_t count;
    size_t capacity;
};

struct yaml_source {
    char *name;
    struct yaml_places documents;
    struct yaml_places values;
    struct yaml_source *next;
};

/* Fills a source that so far has only its name. `text_keys` may be NULL. */
int yaml_source_load(struct yaml_source *source, const char *bytes, size_t length,
                     const char *const *text_keys, struct error *err);

/* The value's line, or 0 where it has none of its own. */
size_t yaml_source_line(const struct yaml_source *source, const json_t *value);

void yaml_source_free(struct yaml_source *source);
