#include <kubefpga/mapping/resource.h>

#include <kubefpga/base/text.h>

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>

#define AF_PREFIX RESOURCE_PREFIX "af-"
#define REGION_PREFIX RESOURCE_PREFIX "region-"

enum {
    ID_BYTES = 16,
    ID_DIGITS = 2 * ID_BYTES,
    HASH_BYTES = 20,
    /* A zero follows a hash, or the name could end in - or _, which Kubernetes refuses. */
    MAX_BYTES = ID_BYTES + HASH_BYTES + 1,
    /* In base64, without its padding: */
    ENCODED_LENGTH = 43,
    ENCODED_HASH_LENGTH = 50,
    MAX_PADDED_LENGTH = 52,
    ENCODED_OFFSET = sizeof AF_PREFIX "abc.def." - 1,
    WARM_DIGITS = 32,
};

const char *resource_bare_name(const char *resource)
{
    if (text_starts_with(resource, RESOURCE_PREFIX))
        return resource + strlen(RESOURCE_PREFIX);
    if (text_starts_with(resource, RESOURCE_FUNCTION_PREFIX))
        return resource + strlen(RESOURCE_FUNCTION_PREFIX);
    return NULL;
}

static void replace_character(char *text, char from, char to)
{
    for (char *at = strchr(text, from); at; at = strchr(at, from))
        *at = to;
}

struct resource_name resource_af_name(const char *interface_id, const char *afu_id)
{
    bool is_hash = strlen(afu_id) > ID_DIGITS;
    unsigned char bytes[MAX_BYTES] = { 0 };
    char encoded[MAX_PADDED_LENGTH + 1];
    struct resource_name name;

    OPENSSL_hexstr2buf_ex(bytes, ID_BYTES, NULL, interface_id, '\0');
    OPENSSL_hexstr2buf_ex(bytes + ID_BYTES, HASH_BYTES, NULL, afu_id, '\0');
    EVP_EncodeBlock((unsigned char *)encoded, bytes, sizeof bytes);
    replace_character(encoded, '+', '-');
    replace_character(encoded, '/', '_');
    snprintf(name.text, sizeof name.text, AF_PREFIX "%.3s.%.3s.%.*s", interface_id, afu_id,
             is_hash ? ENCODED_HASH_LENGTH : ENCODED_LENGTH, encoded);
    return name;
}

struct resource_name resource_region_name(const char *interface_id)
{
    struct resource_name name;

    snprintf(name.text, sizeof name.text, REGION_PREFIX "%.32s", interface_id);
    return name;
}

/* The length of a text that is all lower-case hex digits; else 0. */
static size_t hex_length(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");

    return text[length] ? 0 : length;
}

static bool parse_af(const char *name, struct resource_ids *ids)
{
    bool is_hash = strlen(name) == ENCODED_OFFSET + ENCODED_HASH_LENGTH;
    char encoded[MAX_PADDED_LENGTH + 1] = "";
    unsigned char bytes[MAX_PADDED_LENGTH];

    if (!is_hash && strlen(name) != ENCODED_OFFSET + ENCODED_LENGTH)
        return false;
    memset(encoded, 'A', MAX_PADDED_LENGTH); /* zeros */
    memcpy(encoded, name + ENCODED_OFFSET, strlen(name) - ENCODED_OFFSET);
    replace_character(encoded, '-', '+');
    replace_character(encoded, '_', '/');
    if (EVP_DecodeBlock(bytes, (const unsigned char *)encoded, MAX_PADDED_LENGTH) < 0)
        return false;
    text_hex_encode(bytes, ID_BYTES, ids->interface_id);
    text_hex_encode(bytes + ID_BYTES, is_hash ? HASH_BYTES : ID_BYTES, ids->afu_id);

    /* Building it again checks the two abbreviations and base64's spare bits. */
    struct resource_name rebuilt = resource_af_name(ids->interface_id, ids->afu_id);
    return text_equal(name, rebuilt.text);
}

static bool parse_region(const char *id, struct resource_ids *ids)
{
    size_t length = hex_length(id);

    if (length < RESOURCE_MIN_ID_DIGITS || length > ID_DIGITS || length % 2 != 0)
        return false;
    memcpy(ids->interface_id, id, length + 1);
    ids->afu_id[0] = '\0';
    return true;
}

bool resource_parse(const char *name, struct resource_ids *ids)
{
    if (text_starts_with(name, REGION_PREFIX))
        return parse_region(name + strlen(REGION_PREFIX), ids);
    return text_starts_with(name, AF_PREFIX) && parse_af(name, ids);
}

bool resource_is_obsolete(const char *name)
{
    return text_starts_with(name, AF_PREFIX) && hex_length(name + strlen(AF_PREFIX)) == ID_DIGITS;
}

struct warm_label warm_label(const char *interface_id, const char *afu_id)
{
    struct warm_label label = { WARM_LABEL_PREFIX };
    char both[RESOURCE_INTERFACE_ID_SIZE + RESOURCE_AFU_ID_SIZE];
    unsigned char digest[SHA256_DIGEST_LENGTH];

    snprintf(both, sizeof both, "%s%s", interface_id, afu_id);
    SHA256((const unsigned char *)both, strlen(both), digest);
    text_hex_encode(digest, WARM_DIGITS / 2, label.text + strlen(WARM_LABEL_PREFIX));
    return label;
}

bool warm_is_label(const char *key)
{
    return text_starts_with(key, WARM_LABEL_PREFIX) &&
           hex_length(key + strlen(WARM_LABEL_PREFIX)) == WARM_DIGITS;
}
