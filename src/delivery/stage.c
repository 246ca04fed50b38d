#include "stage.h"

#include "trust.h"

#include <kubefpga/base/text.h>
#include <kubefpga/registry/reference.h>

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    FILE_MODE = 0644,
    WORTH_RESUMING_BYTES = 64 << 10,
};

/* An opened bitstream takes its size on the disk, so however many arrive, one is open at a time. */
static pthread_mutex_t reading_lock = PTHREAD_MUTEX_INITIALIZER;

static const char *wanted_digest(const struct staging *staging)
{
    return staging->declared->items[0].sha256;
}

/* The path that a function's file has, or would have, beside those that are placed by hand. */
static char *usual_path(const struct slot *slot)
{
    struct store_entry entry;
    struct error absent = { 0 };

    if (store_find(slot->store, slot->interface_id, slot->store_id, &entry, &absent) == 0)
        return xstrdup(entry.path);
    return store_likely_path(slot->store, slot->interface_id, slot->store_id);
}

int stage_find_kept(const struct slot *slot, const char *sha256, struct store_entry *entry,
                    struct error *err)
{
    AUTO_FREE char *path = slot_kept_path(slot, sha256);
    struct stat status;

    if (stat(path, &status) < 0)
        return error_set_errno(err, "look for %s", path);
    TEXT_COPY(entry->path, path);
    TEXT_COPY(entry->interface_id, slot->interface_id);
    TEXT_COPY(entry->store_id, slot->store_id);
    entry->identity = bitstream_identity_of(&status);
    return 0;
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
    if (bitstream) {
        bitstream_file_sha256(bitstream, inspection->sha256);
        inspection->format = bitstream->format;
    }
    return 0;
}

int stage_check_trust(const char *public_keys, const struct slot *slot, const char *sha256,
                      const struct declarations *declared, struct error *err)
{
    AUTO_FREE char *path = usual_path(slot);
    AUTO_FREE char *kept = slot_kept_path(slot, sha256);

    return trust_check(public_keys, &(struct signed_file){ sha256, declared, path, kept }, err);
}

static int check_trust(struct staging *staging, struct error *err)
{
    staging->failure = "Untrusted";
    return stage_check_trust(staging->options->public_keys, &staging->slot, wanted_digest(staging),
                             staging->declared, err);
}

static int inspect_kept(struct staging *staging, struct error *err)
{
    struct holdings *holdings = &staging->holdings;
    struct store_entry entry;

    holdings->is_kept = false;
    if (stage_find_kept(&staging->slot, wanted_digest(staging), &entry, err) < 0)
        return err->code == ENOENT ? 0 : -1;
    if (inspect_file(&holdings->kept, &entry, err) < 0)
        return -1;
    holdings->is_kept = text_equal(holdings->kept.sha256, wanted_digest(staging));
    return 0;
}

/* 1 if the file at the function's usual path will serve as the declared one. */
static int inspect_placed(struct staging *staging, struct error *err)
{
    const struct slot *slot = &staging->slot;
    struct holdings *holdings = &staging->holdings;
    const char *sha256 = holdings->placed.sha256;
    struct store_entry entry;

    holdings->has_inherited = false;
    if (store_find(slot->store, slot->interface_id, slot->store_id, &entry, err) < 0)
        return err->code == ENOENT ? 0 : -1;

    bool is_ours = receipt_covers(slot, entry.path);
    if (is_ours && holdings->is_kept)
        return 0;
    if (inspect_file(&holdings->placed, &entry, err) < 0)
        return -1;
    if (!text_equal(sha256, wanted_digest(staging))) {
        holdings->has_inherited = !is_ours && sha256[0] &&
                                  stage_check_trust(staging->options->public_keys, slot, sha256,
                                                    &(struct declarations){ 0 }, err) == 0;
        return 0;
    }
    /* Earlier releases kept a download there alone, where the next build would replace it. */
    if (is_ours && link(entry.path, staging->kept) == 0 && inspect_kept(staging, err) < 0)
        return -1;
    return 1;
}

int stage_inspect(struct staging *staging, struct error *err)
{
    struct error unreadable = { 0 };

    staging->failure = "StoreUnusable";
    if (inspect_kept(staging, err) < 0)
        return -1;

    /* Whatever is wrong with a file there, the declared one has a place of its own. */
    staging->has_file = inspect_placed(staging, &unreadable) > 0 || staging->holdings.is_kept;
    if (check_trust(staging, err) == 0)
        return staging->has_file ? STAGE_READY : STAGE_NEEDS_DOWNLOAD;
    /* A registry may have a signature that we lack. */
    return trust_may_fetch(staging->declared) ? STAGE_NEEDS_DOWNLOAD : -1;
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
    case DOWNLOAD_WRONG_DIGEST:
        staging->failure = "WrongDigest";
        break;
    case DOWNLOAD_WRONG_CONTENTS:
        staging->failure = "WrongContents";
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

/* Fails if the download is not the declared function. */
static int check_contents(const struct staging *staging, int fd, enum bitstream_format *format,
                          struct error *err)
{
    const struct slot *slot = &staging->slot;
    size_t max_size = (size_t)staging->options->max_mib << 20;

    LOCK_SCOPE(&reading_lock);
    AUTO(bitstream_close)
    struct bitstream *bitstream = bitstream_open_fd(fd, "the download", slot->store, max_size, err);

    if (!bitstream || bitstream_check_loadable(bitstream, err) < 0)
        return -1;
    *format = bitstream->format;
    if (text_equal(bitstream->interface_id, slot->interface_id) &&
        text_equal(bitstream->store_id, slot->store_id))
        return 0;
    return error_set(
        err, "the download has interfaceId %s and afuId %s, which are not the declared ones",
        bitstream->interface_id, bitstream->store_id);
}

/* A download under way. Its file goes with it, unless the path has been taken out. */
struct partial {
    char *path;
    int fd;
};

static void partial_release(struct partial *partial)
{
    if (partial->path)
        unlink(partial->path);
    if (partial->fd >= 0)
        close(partial->fd);
    free(partial->path);
}

/* Moves it to where it is kept, whole or not at all. */
static int install(struct staging *staging, struct partial *partial, struct error *err)
{
    struct inspection inspection = { 0 };
    struct stat status;

    if (check_contents(staging, partial->fd, &inspection.format, err) < 0) {
        staging->failure = err->code == EFBIG ? "TooLarge" : "WrongContents";
        return -1;
    }
    if (fchmod(partial->fd, FILE_MODE) < 0 || fsync(partial->fd) < 0 ||
        rename(partial->path, staging->kept) < 0 || fstat(partial->fd, &status) < 0) {
        error_set_errno(err, "write %s", staging->kept);
        return classify(staging, err);
    }
    free(STEAL(partial->path));
    inspection.identity = bitstream_identity_of(&status);
    TEXT_COPY(inspection.sha256, wanted_digest(staging));
    staging->holdings.kept = inspection;
    staging->holdings.is_kept = true;
    return 0;
}

/* It is named by its digest, so that any later attempt, from any mirror, goes on with it. */
static int open_partial(const struct staging *staging, struct partial *partial, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s.part", staging->kept);
    struct stat opened;
    struct stat named;

    if (slot_make_folder(&staging->slot, err) < 0)
        return -1;
    partial->fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, FILE_MODE);
    if (partial->fd < 0)
        return error_set_errno(err, "create %s", path);
    /* Another agent on the same store may be writing it, or may just have put it in place. */
    if ((flock(partial->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK) ||
        fstat(partial->fd, &opened) < 0 || stat(path, &named) < 0 || opened.st_ino != named.st_ino)
        return error_set_code(err, DOWNLOAD_FAILED, "another agent is downloading %s", path);
    partial->path = STEAL(path);
    return 0;
}

static bool is_worth_resuming(const struct http_file *file, const struct error *err)
{
    return http_file_size(file) >= WORTH_RESUMING_BYTES &&
           (err->code == DOWNLOAD_FAILED || err->code == DOWNLOAD_STALLED ||
            err->code == DOWNLOAD_CANCELLED);
}

static int fetch(struct staging *staging, struct download *download, struct error *err)
{
    __attribute__((cleanup(partial_release))) struct partial partial = { .fd = -1 };

    if (open_partial(staging, &partial, err) < 0)
        return classify(staging, err);

    struct http_file file = { .fd = partial.fd, .name = partial.path };

    if (download_file(download, &file, err) == 0)
        return install(staging, &partial, err);
    if (is_worth_resuming(&file, err))
        free(STEAL(partial.path));
    return classify(staging, err);
}

/* Before the file, so that one which is not trusted is not downloaded. */
static int earn_trust(struct staging *staging, struct download *download, struct error *err)
{
    struct error unfetched = { 0 };

    if (check_trust(staging, err) == 0)
        return 0;
    if (!reference_recognise(download->url))
        return -1;

    bool has_all = slot_make_folder(&staging->slot, &unfetched) == 0 &&
                   trust_fetch_proof(download, staging->kept, &unfetched) == 0;

    if (check_trust(staging, err) == 0)
        return 0;
    if (has_all)
        return -1;
    /* Of a file that is here, what matters is that it is not trusted. */
    if (staging->has_file) {
        const struct error distrust = *err;

        return error_set(err, "%s; %s", distrust.text, unfetched.text);
    }
    *err = unfetched;
    return classify(staging, err);
}

int stage_download(struct staging *staging, struct error *err)
{
    int64_t least_wait_ms = INT64_MAX;

    staging->failure = "DownloadFailed";
    staging->retry_after_ms = 0;
    error_set(err, "the URL of this earlier build was not recorded, as it may have held a secret");
    for (size_t i = 0; i < staging->declared->count; i++) {
        struct download download = {
            .options = staging->options,
            .url = staging->declared->items[i].url,
            .sha256 = staging->declared->items[i].sha256,
            .cancelled = staging->cancelled,
            .received = staging->received,
        };

        if (!download.url[0])
            continue;
        if (earn_trust(staging, &download, err) == 0 &&
            (staging->has_file || fetch(staging, &download, err) == 0))
            return 0;
        /* Trying one mirror again does not disturb another that has asked for a pause. */
        staging->retry_after_ms = least_wait_ms = MIN(least_wait_ms, download.retry_after_ms);
    }
    return -1;
}
