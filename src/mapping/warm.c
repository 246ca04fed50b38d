#include <kubefpga/mapping/warm.h>

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resource.h>

#include <openssl/sha.h>
#include <stdio.h>

enum {
    PREFIX_LENGTH = sizeof WARM_LABEL_PREFIX - 1,
    HASH_DIGITS = 32,
};

struct warm_label warm_label(const char *interface_id, const char *afu_id)
{
    struct warm_label label = { WARM_LABEL_PREFIX };
    char both[RESOURCE_INTERFACE_ID_SIZE + RESOURCE_AFU_ID_SIZE];
    unsigned char digest[SHA256_DIGEST_LENGTH];

    snprintf(both, sizeof both, "%s%s", interface_id, afu_id);
    SHA256((const unsigned char *)both, strlen(both), digest);
    text_hex_encode(digest, HASH_DIGITS / 2, label.text + PREFIX_LENGTH);
    return label;
}

bool warm_is_label(const char *key)
{
    return text_starts_with(key, WARM_LABEL_PREFIX) && strlen(key) == PREFIX_LENGTH + HASH_DIGITS &&
           strspn(key + PREFIX_LENGTH, "0123456789abcdef") == HASH_DIGITS;
}
