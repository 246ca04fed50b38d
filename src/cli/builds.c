#include "builds.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/registry/artifact.h>

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
#define BITSTREAM_NAME_PATTERN "\\.(gbs|GBS|aocx|AOCX|xclbin|XCLBIN)$"

enum {
    STALL_MS = 30000,
    PATIENCE_MS = 60000,
    REDRAW_MS = 100,
};

struct pull {
    const struct pull_options *options;
    struct repository repository;
    struct artifact artifact;
    json_t *specs;
    struct buffer taken;    /* the titles of the bitstreams */
    struct error not_taken; /* why another file is none */
    bool misses_a_build;    /* that file is named like one */

    const struct artifact_file *file; /* under way */
    int64_t drawn_ms;                 /* 0 while no progress is shown */
};

static void add_spec(json_t *specs, const struct bitstream *bitstream, const char *url,
                     const char *sha256)
{
    const char *format = bitstream->xclbin ? bitstream_format_name(bitstream->format) : NULL;

    json_array_append_new(specs,
                          json_pack("{s:s*, s:s, s:s, s:o, s:s}", "format", format, "interfaceId",
                                    bitstream->interface_id, "afuId", bitstream->store_id, "url",
                                    json_string_lossy(url), "sha256", sha256));
}

bool builds_have_xclbin(const json_t *specs)
{
    for (size_t i = 0; i < json_array_size(specs); i++) {
        if (JSON_AT(json_array_get(specs, i), "format"))
            return true;
    }
    return false;
}

int builds_read(const char *path, const char *url, json_t *specs, struct error *err)
{
    AUTO(bitstream_close) struct bitstream *bitstream = bitstream_open(path, err);
    char sha256[BITSTREAM_DIGEST_SIZE];

    if (!bitstream)
        return -1;
    if (bitstream_check_loadable(bitstream, err) < 0)
        return error_wrap(err, "%s", path);
    bitstream_file_sha256(bitstream, sha256);
    add_spec(specs, bitstream, url, sha256);
    return 0;
}

static const char *name_of(const struct artifact_file *file)
{
    return file->title[0] ? file->title : file->sha256;
}

static void draw_progress(void *context, int64_t added, int64_t size)
{
    struct pull *pull = context;
    int64_t whole = MAX(pull->file->size, size);
    int64_t now_ms = clock_monotonic_ms();

    (void)added;
    if (pull->drawn_ms > 0 && now_ms - pull->drawn_ms < REDRAW_MS && size < whole)
        return;
    pull->drawn_ms = now_ms;
    /* Short enough not to wrap, after which it could not be erased. */
    fprintf(stderr, ERASE_LINE "%.40s: %.1f of %.1f MiB (%" PRId64 "%%)", name_of(pull->file),
            (double)size / (1 << 20), (double)whole / (1 << 20), size * 100 / MAX(whole, 1));
}

static void erase_progress(struct pull *pull)
{
    if (pull->drawn_ms > 0)
        fputs(ERASE_LINE, stderr);
    pull->drawn_ms = 0;
}

static void announce_wait(void *pull, int64_t ms)
{
    erase_progress(pull);
    fprintf(stderr, "kubefpga: waiting %" PRId64 " s, as the registry asks\n", howmany(ms, 1000));
}

static int download(struct pull *pull, struct http_file *to, struct error *err)
{
    const char *wanted = pull->file->sha256;
    char sha256[BITSTREAM_DIGEST_SIZE];
    int found = repository_download_blob(&pull->repository, wanted, BITSTREAM_MAX_SIZE, to, err);

    erase_progress(pull);
    if (found <= 0 || bitstream_sha256_fd(to->fd, sha256, err) < 0)
        return error_wrap(err, "%s", name_of(pull->file));
    if (!text_equal(sha256, wanted))
        return error_set(err, "%s: the registry sent something else than its manifest describes",
                         name_of(pull->file));
    return 0;
}

/* With the manifest's digest, so that a node still finds its signature once the tag has moved. */
static char *pinned_reference(const struct pull *pull)
{
    struct reference pinned = pull->repository.reference;

    TEXT_COPY(pinned.sha256, pull->artifact.sha256);
    return reference_format(&pinned);
}

/* A file that is no bitstream, such as a report, is passed over unless it was asked for. */
static int pass_over(struct pull *pull, const struct error *why)
{
    if (pull->options->titles.count > 0 || (why->code != 0 && why->code != EFBIG))
        return -1;
    if (!pull->misses_a_build) {
        pull->not_taken = *why;
        pull->misses_a_build = text_matches(pull->file->title, BITSTREAM_NAME_PATTERN);
    }
    return 0;
}

static int take(struct pull *pull, struct error *err)
{
    const char *name = name_of(pull->file);
    const char *folder = getenv("TMPDIR") ?: P_tmpdir;
    AUTO_FREE char *path = xasprintf("%s/kubefpga-XXXXXX", folder);

    if (pull->file->size > BITSTREAM_MAX_SIZE) {
        error_set(err, "%s: the file is over the limit of %d MiB", name, BITSTREAM_MAX_SIZE >> 20);
        return pass_over(pull, err);
    }

    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);

    if (fd < 0)
        return error_set_errno(err, "create a file in %s", folder);
    unlink(path);
    if (download(pull, &(struct http_file){ .fd = fd, .name = path }, err) < 0)
        return -1;

    AUTO(bitstream_close)
    struct bitstream *bitstream = bitstream_open_fd(fd, name, folder, BITSTREAM_MAX_SIZE, err);
    AUTO_FREE char *url = pinned_reference(pull);

    if (!bitstream)
        return pass_over(pull, err);
    if (bitstream_check_loadable(bitstream, err) < 0) {
        error_wrap(err, "%s", name);
        return pass_over(pull, err);
    }
    add_spec(pull->specs, bitstream, url, pull->file->sha256);
    buffer_printf(&pull->taken, "%s%s", pull->taken.length > 0 ? ", " : "", name);
    return 0;
}

static bool is_named(const struct artifact_file *file, const char *title)
{
    return TEXT_IS_ONE_OF(title, file->title, basename(file->title), file->sha256);
}

/* Takes the files that go by `title`, or with NULL all. */
static int take_files(struct pull *pull, const char *title, struct error *err)
{
    size_t before = json_array_size(pull->specs);

    for (size_t i = 0; i < pull->artifact.file_count; i++) {
        pull->file = &pull->artifact.files[i];
        if ((!title || is_named(pull->file, title)) && take(pull, err) < 0)
            return -1;
    }
    if (json_array_size(pull->specs) > before)
        return 0;

    AUTO_FREE char *files = artifact_list_files(&pull->artifact, false);

    if (title && files[0])
        return error_set(err, "the artifact has no file %s; it has %s", title, files);
    artifact_explain(&pull->artifact, &pull->repository.reference, err);
    return pull->not_taken.text[0] ? error_wrap(err, "%s", pull->not_taken.text) : -1;
}

static int take_builds(struct pull *pull, struct error *err)
{
    const struct flag_list *titles = &pull->options->titles;

    if (artifact_read(&pull->repository, NULL, &pull->artifact, err) < 0)
        return -1;
    for (size_t i = 0; i < MAX(titles->count, 1); i++) {
        if (take_files(pull, titles->count > 0 ? titles->values[i] : NULL, err) < 0)
            return -1;
    }
    /* Or a function would lack a build, and nobody would know. */
    if (pull->misses_a_build)
        return error_set(err, "%s; to do without it, name the other files with --file",
                         pull->not_taken.text);
    if (json_array_size(pull->specs) > 1 && !pull->options->takes_several &&
        !builds_have_xclbin(pull->specs))
        return error_set(err,
                         "the artifact has several bitstreams (%s): pick one with --file, or make "
                         "an FpgaFunction of them with --function",
                         buffer_text(&pull->taken));
    return 0;
}

int builds_pull(const char *reference, const struct pull_options *options, json_t *specs,
                struct error *err)
{
    const struct login_source logins = { .is_users = true };
    const char *ca_file = options->ca_file ?: getenv("SSL_CERT_FILE");
    struct pull pull = { .options = options, .specs = specs };
    struct http_client client = {
        .ca_file = text_equal(ca_file, "") ? NULL : ca_file,
        .stall_ms = STALL_MS,
        .patience_ms = PATIENCE_MS,
        .progress = isatty(STDERR_FILENO) ? draw_progress : NULL,
        .waiting = announce_wait,
        .context = &pull,
    };
    bool failed = repository_open(&pull.repository, reference, &client, &logins, err) < 0 ||
                  take_builds(&pull, err) < 0;

    if (failed && client.retry_after_ms > 0)
        error_wrap(err, "try again in %" PRId64 " s", howmany(client.retry_after_ms, 1000));
    repository_close(&pull.repository);
    artifact_release(&pull.artifact);
    buffer_release(&pull.taken);
    return failed ? -1 : 0;
}
