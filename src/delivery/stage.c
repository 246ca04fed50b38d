#include "stage.h"

#include "download.h"

#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/signature.h>

#include <errno.h>

/* An opened bitstream takes its size in memory, so however many arrive, one is open at a time. */
static pthread_mutex_t reading_lock = PTHREAD_MUTEX_INITIALIZER;

#define NO_KEY_MATCHES "none of the public keys made it for this file"

static int check_declared(const struct signature_keys *keys, const char *sha256,
                          const struct declaration *declaration, struct error *err)
{
    const char *text = declaration->signature;
    struct signature signature;

    if (signature_parse(text, strlen(text), &signature, err) == 0) {
        if (signature_verify(keys, &signature, sha256))
            return 0;
        error_set(err, NO_KEY_MATCHES);
    }
    return error_wrap(err, "the signature in Bitstream %s is not valid", declaration->name);
}

static int check_beside(const struct signature_keys *keys, const char *sha256, const char *path,
                        struct error *err)
{
    AUTO_FREE char *signature_path = xasprintf("%s.sig", path);
    struct signature signature;

    if (signature_read(signature_path, &signature, err) == 0) {
        if (signature_verify(keys, &signature, sha256))
            return 0;
        error_set(err, "%s: " NO_KEY_MATCHES, signature_path);
    }
    if (err->code == ENOENT)
        return error_set(err,
                         "only signed bitstreams are loaded, and there is no signature in a "
                         "Bitstream or in %s",
                         signature_path);
    return error_wrap(err, "the signature is not valid");
}

int stage_check_signature(const char *public_keys, const char *sha256,
                          const struct declarations *declared, const char *path, struct error *err)
{
    if (!public_keys)
        return 0;

    AUTO(signature_keys_free) struct signature_keys *keys = signature_keys_read(public_keys, err);
    if (!keys)
        return error_wrap(err, "signatures cannot be checked");
    if (check_beside(keys, sha256, path, err) == 0)
        return 0;
    for (size_t i = 0; i < declared->count; i++) {
        const struct declaration *declaration = &declared->items[i];

        if (declaration->signature[0] && check_declared(keys, sha256, declaration, err) == 0)
            return 0;
    }
    return -1;
}

static const char *wanted_digest(const struct staging *staging)
{
    return staging->declared->items[0].sha256;
}

/* Before the file is there, its format can only be told from the length of its ID. */
static char *likely_path(const struct slot *slot)
{
    bool is_hash = strlen(slot->store_id) >= BITSTREAM_ID_SIZE;

    return store_path_for(slot->store, slot->interface_id, slot->store_id,
                          is_hash ? BITSTREAM_AOCX : BITSTREAM_GBS);
}

static int inspect_file(struct inspection *inspection, const struct store_entry *entry,
                        struct error *err)
{
    if (bitstream_identity_equal(&inspection->identity, &entry->identity))
        return 0;

    LOCK_SCOPE(&reading_lock);
    AUTO(bitstream_close) struct bitstream *bitstream = store_open(entry, err);

    /* Bad contents are an answer; a failure to read them is not. */
    if (!bitstream && err->code != 0 && err->code != EFBIG)
        return -1;
    *inspection = (struct inspection){ .identity = entry->identity };
    if (bitstream)
        bitstream_file_sha256(bitstream, inspection->sha256);
    return 0;
}

static int check_trust(struct staging *staging, const char *path, struct error *err)
{
    staging->failure = "Untrusted";
    return stage_check_signature(staging->options->public_keys, wanted_digest(staging),
                                 staging->declared, path, err);
}

static int refuse_to_replace(struct staging *staging, const char *path, struct error *err)
{
    staging->failure = "FileInTheWay";
    return error_set(err,
                     "%s is not the declared file, and stays because kubefpga did not download "
                     "it; move it away",
                     path);
}

int stage_inspect(struct staging *staging, struct error *err)
{
    const struct slot *slot = &staging->slot;
    struct store_entry entry;

    staging->failure = "StoreUnusable";
    if (store_find(slot->store, slot->interface_id, slot->store_id, &entry, err) < 0) {
        AUTO_FREE char *path = likely_path(slot);

        if (err->code != ENOENT || check_trust(staging, path, err) < 0)
            return -1;
        return STAGE_NEEDS_DOWNLOAD;
    }
    if (inspect_file(&staging->inspection, &entry, err) < 0)
        return -1;

    bool is_declared = text_equal(staging->inspection.sha256, wanted_digest(staging));
    if (!is_declared && !receipt_covers(slot, entry.path))
        return refuse_to_replace(staging, entry.path, err);
    if (check_trust(staging, entry.path, err) < 0)
        return -1;
    return is_declared ? STAGE_READY : STAGE_NEEDS_DOWNLOAD;
}

/* Names a failure to download or to write by its code. Returns -1. */
static int classify(struct staging *staging, const struct error *err)
{
    switch (err->code) {
    case DOWNLOAD_FAILED:
    case DOWNLOAD_CANCELLED:
        staging->failure = "DownloadFailed";
        break;
    case DOWNLOAD_STALLED:
        staging->failure = "Stalled";
        break;
    case DOWNLOAD_TOO_LARGE:
        staging->failure = "TooLarge";
        break;
    case ENOSPC:
    case EDQUOT:
        staging->failure = "DiskFull";
        break;
    default:
        staging->failure = "StoreUnusable";
    }
    return -1;
}

/* Where the download belongs, which the caller frees; NULL if it is not the declared function. */
static char *check_contents(const struct staging *staging, int fd, struct error *err)
{
    const struct slot *slot = &staging->slot;
    size_t max_size = (size_t)staging->options->max_mib << 20;

    LOCK_SCOPE(&reading_lock);
    AUTO(bitstream_close)
    struct bitstream *bitstream = bitstream_open_fd(fd, "the download", max_size, err);

    if (!bitstream)
        return NULL;
    if (text_equal(bitstream->interface_id, slot->interface_id) &&
        text_equal(bitstream->store_id, slot->store_id))
        return store_path(slot->store, bitstream);
    error_set(err, "the download has interfaceId %s and afuId %s, which are not the declared ones",
              bitstream->interface_id, bitstream->store_id);
    return NULL;
}

static int install(struct staging *staging, struct partial *partial, struct error *err)
{
    AUTO_FREE char *path = check_contents(staging, partial->fd, err);
    struct stat status;

    if (!path) {
        staging->failure = err->code == EFBIG ? "TooLarge" : "WrongContents";
        return -1;
    }
    if (partial_commit(&staging->slot, partial, path, err) < 0)
        return err->code == EEXIST ? refuse_to_replace(staging, path, err) : classify(staging, err);
    if (fstat(partial->fd, &status) == 0) {
        staging->inspection.identity = bitstream_identity_of(&status);
        TEXT_COPY(staging->inspection.sha256, wanted_digest(staging));
    }
    return 0;
}

static int fetch(struct staging *staging, const char *url, struct error *err)
{
    AUTO_PARTIAL struct partial partial = PARTIAL_NONE;
    AUTO_FREE char *destination = likely_path(&staging->slot);
    char sha256[BITSTREAM_DIGEST_SIZE];

    if (partial_create(&staging->slot, &partial, err) < 0)
        return classify(staging, err);

    const struct download download = {
        .options = staging->options,
        .url = url,
        .fd = partial.fd,
        .destination = destination,
        .cancelled = staging->cancelled,
        .received = staging->received,
    };
    if (download_run(&download, sha256, err) < 0)
        return classify(staging, err);

    staging->failure = "WrongDigest";
    if (!text_equal(sha256, wanted_digest(staging)))
        return error_set(err, "the download has SHA-256 %s, which is not the declared one", sha256);
    return install(staging, &partial, err);
}

int stage_download(struct staging *staging, struct error *err)
{
    for (size_t i = 0; i < staging->declared->count; i++) {
        const struct declaration *declaration = &staging->declared->items[i];

        if (text_equal(declaration->sha256, wanted_digest(staging)) &&
            fetch(staging, declaration->url, err) == 0)
            return 0;
    }
    return -1;
}
