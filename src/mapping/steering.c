#include <kubefpga/mapping/steering.h>

#include <kubefpga/base/text.h>

#include <stdio.h>

#define ROOM "room.kubefpga.io/"
#define FULL "full.kubefpga.io/"
#define NOFILE "nofile.kubefpga.io/"
#define DRAINING "draining.kubefpga.io/"
#define NAMED_FILE "bitstream-"

enum {
    NAME_HASH_BYTES = 12, /* a Bitstream's name may be too long for a label's */
};

/* What follows a resource's prefix has the form of a label's name. */
static const char *name_of(const char *resource)
{
    return resource + strlen(RESOURCE_PREFIX);
}

/* Several times as fast as snprintf(), and a pod needs eight. */
#define LABEL_OF(...) label_of((const char *const[]){ __VA_ARGS__, NULL })

static struct steering_label label_of(const char *const *parts)
{
    struct steering_label label;
    size_t length = 0;

    for (; *parts; parts++) {
        size_t more = strnlen(*parts, sizeof label.text - 1 - length);

        memcpy(label.text + length, *parts, more);
        length += more;
    }
    label.text[length] = '\0';
    return label;
}

/* One that comes from a file may be longer than Kubernetes allows. */
static struct steering_label in_namespace(const char *namespace, const char *prefix,
                                          const char *name)
{
    char bounded[64];

    TEXT_COPY(bounded, namespace);
    return LABEL_OF(bounded, bounded[0] ? "." : "", prefix, name);
}

struct steering_label steering_room_label(const char *resource, const char *namespace)
{
    return in_namespace(namespace, ROOM, name_of(resource));
}

struct steering_label steering_full_label(const char *resource, const char *namespace,
                                          unsigned units)
{
    struct steering_label label;

    snprintf(label.text, sizeof label.text, "%u.%.63s." FULL "%s", units, namespace,
             name_of(resource));
    return label;
}

struct steering_file steering_file_of(const char *afu_id, const char *bitstream_or_null)
{
    struct steering_file file = { NAMED_FILE };

    if (bitstream_or_null)
        text_digest(bitstream_or_null, NAME_HASH_BYTES, file.id + strlen(NAMED_FILE));
    else
        TEXT_COPY(file.id, afu_id);
    return file;
}

struct steering_label steering_nofile_label(const char *interface_id, const char *file_id)
{
    return LABEL_OF(interface_id, "." NOFILE, file_id);
}

struct steering_label steering_draining_label(const char *interface_id, const char *file_id)
{
    return LABEL_OF(interface_id, "." DRAINING, file_id);
}

struct steering_label steering_warm_label(struct warm_label warm, const char *namespace)
{
    return in_namespace(namespace, "", warm.text);
}

struct steering_label steering_uses_function_label(const char *afu_id)
{
    return LABEL_OF(STEERING_USES_PREFIX, afu_id);
}

struct steering_label steering_uses_label(const char *resource)
{
    return steering_uses_function_label(name_of(resource));
}

bool steering_is_node_label(const char *key)
{
    return text_starts_with(key, ROOM) || strstr(key, "." ROOM) || strstr(key, "." FULL) ||
           strstr(key, "." NOFILE) || strstr(key, "." DRAINING) ||
           strstr(key, "." WARM_LABEL_PREFIX);
}
