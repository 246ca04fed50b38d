/* YAML and JSON files, read and written as kubectl does. Errors start with "FILE:LINE: ". */
#pragma once

#include <kubefpga/base/buffer.h>
#include <kubefpga/base/error.h>
#include <kubefpga/base/json.h>

enum {
    YAML_MAX_FILE_BYTES = 16 << 20,
    YAML_MAX_DEPTH = 200,
    YAML_MAX_TAG_DIRECTIVES = 64, /* for each document */
    /* For each file, with every alias replaced by what it stands for: */
    YAML_MAX_VALUES = 1000000,
    YAML_MAX_EXPANDED_BYTES = 64 << 20,
};

struct yaml_source;

struct yaml_object {
    json_t *value; /* an object; no object or array in it is shared, so they may be changed */
    const struct yaml_source *source;
    size_t line; /* where its document starts */
};

/* Owns all that was read into it, also after a failure. Start from `{ 0 }`. */
struct yaml_objects {
    struct yaml_object *items;
    size_t count;
    struct yaml_source *sources; /* private */
};

/*
 * Appends the Kubernetes objects in a file, in a directory's .yaml, .yml and .json files, or for
 * "-" on standard input. Each has an apiVersion and a kind; a List is replaced by its items.
 */
int yaml_read_manifests(const char *path, struct yaml_objects *objects, struct error *err);

/* The same for bytes in memory, which errors call `name`. */
int yaml_parse_manifests(const char *name, const char *bytes, size_t length,
                         struct yaml_objects *objects, struct error *err);

/* Appends each document that is not empty, whatever its keys: for files such as a kubeconfig. */
int yaml_parse_documents(const char *name, const char *bytes, size_t length,
                         struct yaml_objects *objects, struct error *err);

/* Prepends "FILE:LINE" of a value inside the object, or for NULL of the object. Returns -1. */
int yaml_locate_error(const struct yaml_object *object, const json_t *value, struct error *err);

/* A number inside the object as it was written, such as 00001234 or 12e3. Borrowed, or NULL. */
const char *yaml_number_text(const struct yaml_object *object, const json_t *value);

void yaml_objects_release(struct yaml_objects *objects);
#define AUTO_YAML_OBJECTS __attribute__((cleanup(yaml_objects_release)))

/* Appends one document, without "---", that kubectl reads back with the same values and types. */
void yaml_write(const json_t *value, struct buffer *out);
