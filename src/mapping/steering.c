#include <kubefpga/mapping/steering.h>

#include <kubefpga/base/text.h>

#include <openssl/sha.h>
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

struct steering_label steering_room_label(const char *resource, const char *namespace)
{
    struct steering_label label;

    snprintf(label.text, sizeof label.text, "%.63s%s" ROOM "%s", namespace, namespace[0] ? "." : "",
             name_of(resource));
    return label;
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
    unsigned char digest[SHA256_DIGEST_LENGTH];

    if (!bitstream_or_null) {
        TEXT_COPY(file.id, afu_id);
        return file;
    }
    SHA256((const unsigned char *)bitstream_or_null, strlen(bitstream_or_null), digest);
    text_hex_encode(digest, NAME_HASH_BYTES, file.id + strlen(NAMED_FILE));
    return file;
}

struct steering_label steering_nofile_label(const char *interface_id, const char *file_id)
{
    struct steering_label label;

    snprintf(label.text, sizeof label.text, "%s." NOFILE "%s", interface_id, file_id);
    return label;
}

struct steering_label steering_draining_label(const char *interface_id, const char *file_id)
{
    struct steering_label label;

    snprintf(label.text, sizeof label.text, "%s." DRAINING "%s", interface_id, file_id);
    return label;
}

struct steering_label steering_warm_label(struct warm_label warm, const char *namespace)
{
    struct steering_label label;

    snprintf(label.text, sizeof label.text, "%.63s%s%s", namespace, namespace[0] ? "." : "",
             warm.text);
    return label;
}

struct steering_label steering_uses_function_label(const char *afu_id)
{
    struct steering_label label;

    snprintf(label.text, sizeof label.text, STEERING_USES_PREFIX "%s", afu_id);
    return label;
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
