#include <kubefpga/registry/reference.h>

#include <kubefpga/base/text.h>

#include <ctype.h>
#include <strings.h>

#define SCHEME "oci://"
#define PLAIN_SCHEME "oci+http://"
#define DIGEST_PREFIX "sha256:"

#define LABEL_PATTERN "[a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?"
#define HOST_PATTERN                                                                               \
    "^(" LABEL_PATTERN "(\\." LABEL_PATTERN ")*|\\[[0-9a-fA-F:]+\\])(:[0-9]{1,5})?$"
#define COMPONENT_PATTERN "[a-z0-9]+((\\.|_|__|-+)[a-z0-9]+)*"
#define PATH_PATTERN "^" COMPONENT_PATTERN "(/" COMPONENT_PATTERN ")*$"
#define TAG_PATTERN "^[a-zA-Z0-9_][a-zA-Z0-9._-]*$"

bool reference_recognise(const char *url)
{
    return text_starts_with(url, SCHEME) || text_starts_with(url, PLAIN_SCHEME);
}

bool reference_parse_digest(const char *digest, char sha256[BITSTREAM_DIGEST_SIZE])
{
    if (!text_starts_with(digest, DIGEST_PREFIX))
        return false;

    const char *hex = digest + strlen(DIGEST_PREFIX);

    return strspn(hex, "0123456789abcdef") == BITSTREAM_DIGEST_SIZE - 1 &&
           text_copy(sha256, BITSTREAM_DIGEST_SIZE, hex);
}

/* Ends the text at the separator, and returns what followed it; NULL where there is none. */
static char *cut_at(char *text, char separator)
{
    char *found = strchr(text, separator);

    if (!found)
        return NULL;
    *found = '\0';
    return found + 1;
}

/* Moves `name` past the host, if it begins with one. */
static int take_host(char **name, struct reference *reference, struct error *err)
{
    AUTO_FREE char *first = xstrdup(*name);
    bool is_host = cut_at(first, '/') && (strpbrk(first, ".:ABCDEFGHIJKLMNOPQRSTUVWXYZ") ||
                                          text_equal(first, "localhost"));

    if (is_host)
        *name += strlen(first) + 1;

    bool is_named = is_host && strcasecmp(first, "index.docker.io") != 0;

    if (!TEXT_COPY(reference->host, is_named ? first : REFERENCE_DOCKER_HUB) ||
        !text_matches(reference->host, HOST_PATTERN))
        return error_set(err, "it does not begin with HOST or HOST:PORT");
    /* One with no dot or port is a host only by its capital, and keeps that. */
    for (char *letter = reference->host; strpbrk(reference->host, ".:") && *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    /* A registry's name with no dot would otherwise send our login to Docker Hub in the clear. */
    if (reference->is_plain && text_equal(reference->host, REFERENCE_DOCKER_HUB))
        return error_set(err, "it names no host: write one with a dot or a port, and then a slash");
    return 0;
}

static int parse_name(char *name, struct reference *reference, struct error *err)
{
    const char *digest = cut_at(name, '@');

    if (digest && strchr(digest, '/'))
        return error_set(err, "it cannot hold a user or password; log in to the registry");
    if (digest && !reference_parse_digest(digest, reference->sha256))
        return error_set(err, "its digest is not sha256: and 64 lower-case hex digits");
    /* Docker would look for an official image of this name, at Docker Hub. */
    if (!strchr(name, '/') && name[strcspn(name, ".:")] == '.')
        return error_set(err, "it names no repository after its host");
    if (take_host(&name, reference, err) < 0)
        return -1;

    const char *tag = cut_at(name, ':') ?: digest ? NULL : "latest";
    bool is_official = text_equal(reference->host, REFERENCE_DOCKER_HUB) && !strchr(name, '/');
    AUTO_FREE char *path = xasprintf("%s%s", is_official ? "library/" : "", name);

    if (!TEXT_COPY(reference->path, path) || !text_matches(path, PATH_PATTERN))
        return error_set(err, "its repository is not up to 255 lower-case letters and digits, "
                              "with dots, dashes, underscores or slashes between them");
    if (tag && (!TEXT_COPY(reference->tag, tag) || !text_matches(tag, TAG_PATTERN)))
        return error_set(err, "its tag is not up to 128 letters, digits, dots, dashes and "
                              "underscores");
    return 0;
}

int reference_parse(const char *url, struct reference *reference, struct error *err)
{
    *reference = (struct reference){ .is_plain = text_starts_with(url, PLAIN_SCHEME) };
    if (!reference_recognise(url))
        return error_set(err, "a reference begins with " SCHEME " or " PLAIN_SCHEME);

    AUTO_FREE char *name = xstrdup(url + strlen(reference->is_plain ? PLAIN_SCHEME : SCHEME));

    if (parse_name(name, reference, err) < 0)
        return error_wrap(err, "the reference is not " SCHEME "HOST/PATH:TAG or @DIGEST");
    return 0;
}

char *reference_format(const struct reference *reference)
{
    return xasprintf("%s%s/%s%s%s%s%s", reference->is_plain ? PLAIN_SCHEME : SCHEME,
                     reference->host, reference->path, reference->tag[0] ? ":" : "", reference->tag,
                     reference->sha256[0] ? "@" DIGEST_PREFIX : "", reference->sha256);
}

char *reference_api_url(const struct reference *reference)
{
    bool is_hub = text_equal(reference->host, REFERENCE_DOCKER_HUB);

    return xasprintf("%s://%s/v2/%s", reference->is_plain ? "http" : "https",
                     is_hub ? "registry-1.docker.io" : reference->host, reference->path);
}
