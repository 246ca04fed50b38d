/* Finds what might be a signature. Nothing is judged here. */
#include <kubefpga/registry/cosign.h>

#include "headers.h"

#include <kubefpga/base/text.h>

#define SIMPLE_SIGNING_LAYER "application/vnd.dev.cosign.simplesigning.v1+json"
#define BUNDLE_LAYER_PREFIX "application/vnd.dev.sigstore.bundle"

enum {
    /* These bound what a registry can make us do. */
    MAX_REQUESTS = 128,
    MAX_SIGNATURES = 32,
    MAX_PAYLOAD_LENGTH = 32 << 10, /* in base64 */
    MAX_SIGNATURE_LENGTH = 256,
    MAX_PAGE_BYTES = 4 << 20,
};

struct gathering {
    struct repository *repository;
    json_t *signatures;
    int requests;
    /* The first. We go on after it, since one good signature is enough. */
    struct error problem;
};

static bool note(struct gathering *gathering, int found, const struct error *err)
{
    if (found < 0 && !gathering->problem.text[0])
        gathering->problem = *err;
    return found > 0;
}

static bool may_ask(struct gathering *gathering)
{
    struct error err = { 0 };

    /* Each further request would wait as long, or be refused as well. */
    if (gathering->problem.code == DOWNLOAD_STALLED ||
        gathering->problem.code == DOWNLOAD_CANCELLED ||
        gathering->repository->client->retry_after_ms > 0)
        return false;
    if (gathering->requests++ < MAX_REQUESTS &&
        json_array_size(gathering->signatures) < MAX_SIGNATURES)
        return true;
    error_set_code(&err, DOWNLOAD_FAILED, "too much is attached to the artifact to read it all");
    return note(gathering, -1, &err);
}

/* The caller owns it. NULL where there is none. */
static json_t *get_manifest(struct gathering *gathering, const char *name)
{
    AUTO_BUFFER struct buffer body = { 0 };
    struct error err = { 0 };

    if (!may_ask(gathering) ||
        !note(gathering, repository_get_manifest(gathering->repository, name, &body, &err), &err))
        return NULL;
    return json_loadb(buffer_text(&body), body.length, 0, NULL);
}

/* A digest becomes part of a URL, so nothing else may pass. */
static const char *digest_of(const json_t *descriptor)
{
    const char *digest = JSON_TEXT_AT(descriptor, "digest");
    char sha256[BITSTREAM_DIGEST_SIZE];

    return reference_parse_digest(digest, sha256) ? digest : NULL;
}

/* One that is too large is an attestation, such as a bill of materials. */
static bool get_layer(struct gathering *gathering, const json_t *layer, struct buffer *body)
{
    const char *digest = digest_of(layer);
    struct error err = { 0 };

    return digest && json_integer_value(JSON_AT(layer, "size")) <= REPOSITORY_SMALL_BLOB_BYTES &&
           may_ask(gathering) &&
           note(gathering, repository_get_small_blob(gathering->repository, digest, body, &err),
                &err);
}

/* `type` is NULL for a payload that was not in an envelope. */
static void add(struct gathering *gathering, const char *payload, const char *type,
                const char *signature)
{
    if (json_array_size(gathering->signatures) < MAX_SIGNATURES &&
        strlen(payload) + strlen(type ?: "") <= MAX_PAYLOAD_LENGTH &&
        strlen(signature) <= MAX_SIGNATURE_LENGTH)
        json_array_append_new(gathering->signatures,
                              json_pack("{s:s, s:s*, s:s}", "payload", payload, "payloadType", type,
                                        "signature", signature));
}

static void add_simple_signing(struct gathering *gathering, const json_t *layer,
                               const struct buffer *body)
{
    json_auto_t *payload = json_base64(buffer_text(body), body->length);

    add(gathering, json_string_value(payload), NULL,
        JSON_TEXT_AT(layer, "annotations", "dev.cosignproject.cosign/signature"));
}

static void add_bundle(struct gathering *gathering, const struct buffer *body)
{
    json_auto_t *bundle = json_loadb(buffer_text(body), body->length, 0, NULL);
    const json_t *envelope = JSON_AT(bundle, "dsseEnvelope");
    const json_t *signature;
    size_t index;

    json_array_foreach (JSON_AT(envelope, "signatures"), index, signature)
        add(gathering, JSON_TEXT_AT(envelope, "payload"), JSON_TEXT_AT(envelope, "payloadType"),
            JSON_TEXT_AT(signature, "sig"));
}

static void read_signature_manifest(struct gathering *gathering, const char *name)
{
    json_auto_t *manifest = get_manifest(gathering, name);
    const json_t *layers = JSON_AT(manifest, "layers");

    /* Newest first, should there be too many. */
    for (size_t left = json_array_size(layers); left > 0; left--) {
        const json_t *layer = json_array_get(layers, left - 1);
        const char *type = JSON_TEXT_AT(layer, "mediaType");
        AUTO_BUFFER struct buffer body = { 0 };

        if (text_equal(type, SIMPLE_SIGNING_LAYER) && get_layer(gathering, layer, &body))
            add_simple_signing(gathering, layer, &body);
        else if (text_starts_with(type, BUNDLE_LAYER_PREFIX) && get_layer(gathering, layer, &body))
            add_bundle(gathering, &body);
    }
}

/* An entry's artifactType is no guide: cosign may write that of an empty config. */
static void read_referrers(struct gathering *gathering, const json_t *index)
{
    const json_t *entries = JSON_AT(index, "manifests");

    for (size_t left = json_array_size(entries); left > 0; left--) {
        const char *digest = digest_of(json_array_get(entries, left - 1));

        if (digest)
            read_signature_manifest(gathering, digest);
    }
}

/* False where the registry lacks that API, which not all say with a 404. */
static bool ask_referrers_api(struct gathering *gathering, const char *sha256)
{
    AUTO_FREE char *query = xstrdup("");

    while (query && may_ask(gathering)) {
        AUTO_FREE char *url = xasprintf("referrers/sha256:%s%s", sha256, query);
        const struct http_request request = {
            .url = url,
            .accept = "application/vnd.oci.image.index.v1+json",
            .max_bytes = MAX_PAGE_BYTES,
        };
        AUTO_HTTP_ANSWER struct http_answer answer = { 0 };
        struct error err = { 0 };

        if (repository_fetch(gathering->repository, request, &answer, &err) < 0) {
            bool is_unknown =
                answer.status >= HTTP_BAD_REQUEST && answer.status <= HTTP_NOT_ACCEPTABLE;

            return note(gathering, is_unknown ? 0 : -1, &err);
        }

        json_auto_t *index = json_loadb(buffer_text(&answer.body), answer.body.length, 0, NULL);

        if (!json_is_object(index))
            return false;
        read_referrers(gathering, index);
        free(query);
        query = link_next_query(buffer_text(&answer.links));
    }
    return true;
}

static void gather_for(struct gathering *gathering, const char *sha256)
{
    AUTO_FREE char *signature_tag = xasprintf("sha256-%s.sig", sha256);
    AUTO_FREE char *referrers_tag = xasprintf("sha256-%s", sha256);

    read_signature_manifest(gathering, signature_tag);
    if (!ask_referrers_api(gathering, sha256)) {
        json_auto_t *index = get_manifest(gathering, referrers_tag);

        read_referrers(gathering, index);
    }
}

int cosign_gather(struct repository *repository, const struct artifact *artifact, json_t **proof,
                  struct error *err)
{
    struct gathering gathering = { .repository = repository, .signatures = json_array() };

    for (size_t i = 0; i < json_array_size(artifact->trail); i++) {
        AUTO_BUFFER struct buffer manifest = { 0 };
        char sha256[BITSTREAM_DIGEST_SIZE];

        text_base64_decode(json_string_value(json_array_get(artifact->trail, i)), &manifest);
        bitstream_sha256(manifest.data, manifest.length, sha256);
        gather_for(&gathering, sha256);
    }
    *proof =
        json_pack("{s:O, s:o}", "manifests", artifact->trail, "signatures", gathering.signatures);
    if (!gathering.problem.text[0])
        return 0;
    *err = gathering.problem;
    return error_wrap(err, "look for cosign's signatures");
}
