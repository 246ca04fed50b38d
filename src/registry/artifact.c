#include <kubefpga/registry/artifact.h>

#include <kubefpga/base/text.h>

#include <ctype.h>

enum {
    /* These bound what a registry can make us do. */
    MAX_MANIFESTS = 64,
    MAX_DEPTH = 4,
    MAX_FILES = 1024,
    LISTED_FILES = 3,
};

void artifact_release(struct artifact *artifact)
{
    free(artifact->files);
    json_decref(artifact->trail);
}

static const struct artifact_file *find_file(const struct artifact *artifact, const char *sha256)
{
    for (size_t i = 0; i < artifact->file_count; i++) {
        if (text_equal(artifact->files[i].sha256, sha256))
            return &artifact->files[i];
    }
    return NULL;
}

static void add_file(struct artifact *artifact, const json_t *layer, const char *title)
{
    struct artifact_file file = { .size = json_integer_value(JSON_AT(layer, "size")) };

    if (!reference_parse_digest(JSON_TEXT_AT(layer, "digest"), file.sha256) ||
        artifact->file_count == MAX_FILES || find_file(artifact, file.sha256))
        return;
    TEXT_COPY(file.title, title);
    for (char *letter = file.title; *letter; letter++)
        *letter = iscntrl((unsigned char)*letter) ? ' ' : *letter;
    artifact->files = xreallocarray(artifact->files, artifact->file_count + 1, sizeof file);
    artifact->files[artifact->file_count++] = file;
}

/* A layer's type tells nothing: oras calls a bare file a tar, unless the user names another. */
void artifact_add(struct artifact *artifact, const json_t *manifest)
{
    bool can_run = TEXT_IS_ONE_OF(JSON_TEXT_AT(manifest, "config", "mediaType"),
                                  "application/vnd.oci.image.config.v1+json",
                                  "application/vnd.docker.container.image.v1+json");
    const json_t *layer;
    size_t index;

    json_array_foreach (JSON_AT(manifest, "layers"), index, layer) {
        const char *title = JSON_TEXT_AT(layer, "annotations", "org.opencontainers.image.title");

        if (text_equal(JSON_TEXT_AT(layer, "annotations", "io.deis.oras.content.unpack"), "true"))
            artifact->has_folder = true;
        else if (can_run && !title[0])
            artifact->has_image = true;
        else
            add_file(artifact, layer, title);
    }
}

char *artifact_list_files(const struct artifact *artifact, bool with_digests)
{
    struct buffer list = { 0 };

    for (size_t i = 0; i < artifact->file_count && i < LISTED_FILES; i++) {
        const struct artifact_file *file = &artifact->files[i];

        buffer_printf(&list, "%s%s", i > 0 ? ", " : "",
                      file->title[0] ? file->title : "a nameless layer");
        if (with_digests)
            buffer_printf(&list, " (%s)", file->sha256);
    }
    if (artifact->file_count > LISTED_FILES)
        buffer_printf(&list, " and %zu more", artifact->file_count - LISTED_FILES);
    return buffer_take(&list);
}

/* The caller frees it. */
static char *how_to_push(const struct reference *reference)
{
    return xasprintf("Push the file itself: oras push %s%s/%s:TAG FILE",
                     reference->is_plain ? "--plain-http " : "", reference->host, reference->path);
}

int artifact_explain(const struct artifact *artifact, const struct reference *reference,
                     struct error *err)
{
    AUTO_FREE char *name = reference_format(reference);
    AUTO_FREE char *files = artifact_list_files(artifact, false);
    AUTO_FREE char *remedy = how_to_push(reference);
    const char *found = "holds no file";

    if (artifact->has_folder)
        found = "holds a folder, which oras has packed into an archive";
    else if (artifact->has_image)
        found = "is a container image, whose files are in archives";
    else if (artifact->file_count > 0)
        found = "holds no bitstream";
    return error_set_code(err, DOWNLOAD_WRONG_CONTENTS, "%s %s%s%s. %s", name, found,
                          files[0] ? "; it has " : "", files, remedy);
}

struct walk {
    struct repository *repository;
    const char *wanted;
    struct artifact *artifact;
    int manifests_read;
};

static int read_manifest(struct walk *walk, const char *name, int depth, struct error *err);

/* A mirror may have only some of an index's manifests, so one that is missing is passed over. */
static int read_index(struct walk *walk, const json_t *index, int depth, struct error *err)
{
    const json_t *entries = JSON_AT(index, "manifests");
    char sha256[BITSTREAM_DIGEST_SIZE];

    for (size_t i = 0; i < json_array_size(entries) && !walk->artifact->trail; i++) {
        const char *digest = JSON_TEXT_AT(json_array_get(entries, i), "digest");

        if (reference_parse_digest(digest, sha256) &&
            read_manifest(walk, digest, depth + 1, err) < 0)
            return -1;
    }
    return 0;
}

/* Returns as repository_get_manifest() does. */
static int read_manifest(struct walk *walk, const char *name, int depth, struct error *err)
{
    struct artifact *artifact = walk->artifact;
    AUTO_BUFFER struct buffer body = { 0 };

    if (++walk->manifests_read > MAX_MANIFESTS || depth > MAX_DEPTH)
        return error_set_code(err, DOWNLOAD_WRONG_CONTENTS,
                              "the index leads to more than %d manifests, or is over %d deep; "
                              "name the file's own manifest",
                              MAX_MANIFESTS, MAX_DEPTH);

    int found = repository_get_manifest(walk->repository, name, &body, err);

    if (found <= 0)
        return found;

    json_auto_t *manifest = json_loadb(buffer_text(&body), body.length, 0, NULL);

    if (!json_is_object(manifest))
        return error_set_code(err, DOWNLOAD_FAILED, "%s sent no manifest; is it a registry?",
                              walk->repository->reference.host);
    if (depth == 0)
        bitstream_sha256(body.data, body.length, artifact->sha256);
    artifact_add(artifact, manifest);
    if (find_file(artifact, walk->wanted))
        artifact->trail = json_array();
    if (read_index(walk, manifest, depth, err) < 0)
        return -1;
    if (artifact->trail)
        json_array_insert_new(artifact->trail, 0, json_base64(body.data, body.length));
    return 1;
}

int artifact_read(struct repository *repository, const char *wanted, struct artifact *artifact,
                  struct error *err)
{
    const struct reference *reference = &repository->reference;
    struct walk walk = { .repository = repository, .wanted = wanted, .artifact = artifact };
    AUTO_FREE char *digest = xasprintf("sha256:%s", reference->sha256);
    AUTO_FREE char *name = reference_format(reference);
    int found = read_manifest(&walk, reference->sha256[0] ? digest : reference->tag, 0, err);

    if (found == 0)
        return error_wrap(err, "there is no %s", name);
    if (found < 0)
        return -1;
    if (!wanted || artifact->trail)
        return 0;
    if (artifact->file_count == 0 || artifact->has_folder)
        return artifact_explain(artifact, reference, err);

    AUTO_FREE char *files = artifact_list_files(artifact, true);
    AUTO_FREE char *remedy = how_to_push(reference);

    return error_set_code(err, DOWNLOAD_WRONG_DIGEST,
                          "%s has no file with the declared SHA-256; it has %s. %s", name, files,
                          remedy);
}
