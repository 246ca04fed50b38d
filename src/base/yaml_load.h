/* From bytes to JSON values, remembering where each came from. */
#pragma once

#include <kubefpga/base/yaml.h>

struct yaml_place {
    json_t *value; /* holds a reference, so that no other value can take its address */
    size_t line;
    char *number_text; /* NULL for other types */
};

struct yaml_places {
    struct yaml_place *items;
    size_t count;
    size_t capacity;
};

struct yaml_source {
    char *name;
    struct yaml_places documents;
    struct yaml_places values; /* in order of their addresses */
    struct yaml_source *next;
};

/* Fills a source that so far has only its name. */
int yaml_source_load(struct yaml_source *source, const char *bytes, size_t length,
                     struct error *err);

/* NULL where the value has no place of its own. */
const struct yaml_place *yaml_source_find(const struct yaml_source *source, const json_t *value);

void yaml_source_free(struct yaml_source *source);
