/* The chain is key, payload, manifest, any manifests below that, and the digest of a layer. */
#include <kubefpga/registry/cosign.h>

#include <kubefpga/base/text.h>

#define SIMPLE_SIGNING_TYPE "cosign container image signature"
#define STATEMENT_TYPE "application/vnd.in-toto+json"
#define SIGNING_PREDICATE "https://sigstore.dev/cosign/sign/v1"

/* From the furthest to the nearest to a valid signature, which is the one that is reported. */
enum verdict {
    NO_SIGNATURE,
    NOT_A_SIGNATURE,
    OTHER_MANIFEST,
    OTHER_KEY,
    VALID,
};

static const char *const verdict_texts[] = {
    [NO_SIGNATURE] = "cosign has not signed it",
    [NOT_A_SIGNATURE] = "it has an attestation, which is no signature",
    [OTHER_MANIFEST] = "its cosign signature is for another manifest",
    [OTHER_KEY] = "none of the public keys made its cosign signature",
};

bool cosign_has_signatures(const json_t *proof)
{
    return json_array_size(JSON_AT(proof, "signatures")) > 0;
}

static json_t *decode(const json_t *base64, struct buffer *bytes)
{
    if (!text_base64_decode(json_text_or_empty(base64), bytes))
        return NULL;
    /* A key that is there twice could mean one thing to the signer and another to us. */
    return json_loadb(buffer_text(bytes), bytes->length, JSON_REJECT_DUPLICATES, NULL);
}

static bool lists(const json_t *descriptors, const char *sha256)
{
    AUTO_FREE char *digest = xasprintf("sha256:%s", sha256);

    for (size_t i = 0; i < json_array_size(descriptors); i++) {
        if (text_equal(JSON_TEXT_AT(json_array_get(descriptors, i), "digest"), digest))
            return true;
    }
    return false;
}

/* The digests of the manifests that do lead to the file, as the keys of an object. */
static json_t *follow_trail(const json_t *trail, const char *file_sha256)
{
    json_t *leading = json_object();
    char below[BITSTREAM_DIGEST_SIZE];

    TEXT_COPY(below, file_sha256);
    for (size_t left = json_array_size(trail); left > 0; left--) {
        AUTO_BUFFER struct buffer bytes = { 0 };
        json_auto_t *manifest = decode(json_array_get(trail, left - 1), &bytes);
        const char *list = left == json_array_size(trail) ? "layers" : "manifests";

        if (!lists(JSON_AT(manifest, list), below))
            break;
        bitstream_sha256(bytes.data, bytes.length, below);
        json_object_set_new(leading, below, json_true());
    }
    return leading;
}

/* The repository that it names is not compared, so that a signature holds on a mirror. */
static enum verdict judge_simple_signing(const json_t *payload, const json_t *leading)
{
    const char *digest = JSON_TEXT_AT(payload, "critical", "image", "docker-manifest-digest");
    char sha256[BITSTREAM_DIGEST_SIZE];

    if (!text_equal(JSON_TEXT_AT(payload, "critical", "type"), SIMPLE_SIGNING_TYPE))
        return NOT_A_SIGNATURE;
    return reference_parse_digest(digest, sha256) && JSON_AT(leading, sha256) ? VALID
                                                                              : OTHER_MANIFEST;
}

static enum verdict judge_statement(const json_t *payload, const char *type, const json_t *leading)
{
    const json_t *subject;
    size_t index;

    if (!text_equal(type, STATEMENT_TYPE) ||
        !text_equal(JSON_TEXT_AT(payload, "predicateType"), SIGNING_PREDICATE))
        return NOT_A_SIGNATURE;
    json_array_foreach (JSON_AT(payload, "subject"), index, subject) {
        if (JSON_AT(leading, JSON_TEXT_AT(subject, "digest", "sha256")))
            return VALID;
    }
    return OTHER_MANIFEST;
}

/* A payload with a type was in a DSSE envelope, whose signature also covers that. */
static bool is_signed(const struct buffer *payload, const char *type, const char *base64,
                      const struct signature_keys *keys)
{
    AUTO_BUFFER struct buffer message = { 0 };
    char sha256[BITSTREAM_DIGEST_SIZE];
    struct signature signature;
    struct error unreadable = { 0 };

    if (type)
        buffer_printf(&message, "DSSEv1 %zu %s %zu ", strlen(type), type, payload->length);
    buffer_append(&message, payload->data, payload->length);
    bitstream_sha256(message.data, message.length, sha256);
    return signature_parse(base64, strlen(base64), &signature, &unreadable) == 0 &&
           signature_verify(keys, &signature, sha256);
}

static enum verdict judge(const json_t *entry, const json_t *leading,
                          const struct signature_keys *keys)
{
    AUTO_BUFFER struct buffer bytes = { 0 };
    json_auto_t *payload = decode(JSON_AT(entry, "payload"), &bytes);
    const char *type = json_string_value(JSON_AT(entry, "payloadType"));
    enum verdict verdict =
        type ? judge_statement(payload, type, leading) : judge_simple_signing(payload, leading);

    if (verdict == VALID && !is_signed(&bytes, type, JSON_TEXT_AT(entry, "signature"), keys))
        return OTHER_KEY;
    return verdict;
}

int cosign_verify(const json_t *proof, const struct signature_keys *keys, const char *sha256,
                  struct error *err)
{
    json_auto_t *leading = follow_trail(JSON_AT(proof, "manifests"), sha256);
    enum verdict best = NO_SIGNATURE;
    const json_t *entry;
    size_t index;

    json_array_foreach (JSON_AT(proof, "signatures"), index, entry) {
        enum verdict verdict = judge(entry, leading, keys);

        if (verdict == VALID)
            return 0;
        best = verdict > best ? verdict : best;
    }
    return error_set(err, "%s", verdict_texts[best]);
}
