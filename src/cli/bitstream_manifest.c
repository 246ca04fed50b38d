#include "output.h"

#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/signature.h>
#include <kubefpga/mapping/mapping.h>
#include <kubefpga/objects/bitstream.h>

#include <ctype.h>
#include <regex.h>
#include <stdio.h>

/* As the CRD has it. */
#define URL_PATTERN "^https?://[^/?#[:space:]][^[:space:]]*$"
/* An object's name that can also follow "fpga.intel.com/" in a pod. */
#define LABEL_PATTERN "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
#define NAME_PATTERN "^" LABEL_PATTERN "(\\." LABEL_PATTERN ")*$"

enum {
    MAX_NAME_LENGTH = 63
};

struct request {
    const char *file;
    const char *url;
    const char *name;
    const char *namespace;
    const char *mode;
    const char *signature_file;
};

static bool matches(const char *pattern, const char *text)
{
    regex_t compiled;

    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        abort();

    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;

    regfree(&compiled);
    return found;
}

/* "builds/NLB_mode 3.gbs" gives "nlb-mode-3". The caller frees it. */
static char *name_from_path(const char *path)
{
    const char *next = basename(path);
    const char *end = strrchr(next, '.') ?: next + strlen(next);
    struct buffer name = { 0 };

    for (char separator = '\0'; next < end; next++) {
        if (!isalnum((unsigned char)*next)) {
            separator = *next == '.' ? '.' : '-';
            continue;
        }
        if (separator && name.length > 0)
            buffer_append(&name, &separator, 1);
        buffer_printf(&name, "%c", tolower((unsigned char)*next));
        separator = '\0';
    }
    return buffer_take(&name);
}

static int check_request(const struct verb *verb, const struct request *request)
{
    if (!matches(URL_PATTERN, request->url))
        return verb_usage_error(verb, "--url must start with https:// or http:// and a host, and "
                                      "have no spaces");
    if (!text_equal(request->mode, mapping_mode_name(MAPPING_MODE_REGION)) &&
        !text_equal(request->mode, mapping_mode_name(MAPPING_MODE_AF)))
        return verb_usage_error(verb, "unknown mode \"%s\": use region or af", request->mode);
    if (request->namespace && !matches("^" LABEL_PATTERN "$", request->namespace))
        return verb_usage_error(verb, "\"%s\" is not a namespace's name", request->namespace);
    if (strlen(request->name) > MAX_NAME_LENGTH || !matches(NAME_PATTERN, request->name))
        return verb_usage_error(verb,
                                "\"%s\" cannot name a function: give --name up to %d lower-case "
                                "letters, digits, dashes and dots",
                                request->name, MAX_NAME_LENGTH);
    return FLAGS_PARSED;
}

static json_t *describe_bitstream(const struct request *request, const struct bitstream *bitstream,
                                  struct error *err)
{
    AUTO_BUFFER struct buffer base64 = { 0 };
    char sha256[BITSTREAM_DIGEST_SIZE];
    struct signature signature;

    if (request->signature_file) {
        if (signature_read(request->signature_file, &signature, err) < 0)
            return NULL;
        text_base64_encode(signature.der, signature.length, &base64);
    }
    bitstream_file_sha256(bitstream, sha256);
    return json_pack("{s:s, s:s, s:{s:s}, s:{s:s, s:s, s:o, s:s, s:s*, s:s*}}", "apiVersion",
                     kube_bitstreams.api_version, "kind", "Bitstream", "metadata", "name",
                     request->name, "spec", "interfaceId", bitstream->interface_id, "afuId",
                     bitstream->store_id, "url", json_string_lossy(request->url), "sha256", sha256,
                     "signature", base64.data, "owner", request->namespace);
}

static json_t *describe_mapping(const struct request *request, const struct bitstream *bitstream)
{
    return json_pack("{s:s, s:s, s:{s:s, s:s*}, s:{s:s, s:s, s:s}}", "apiVersion",
                     "fpga.intel.com/v2", "kind", "AcceleratorFunction", "metadata", "name",
                     request->name, "namespace", request->namespace, "spec", "interfaceId",
                     bitstream->interface_id, "afuId", bitstream->store_id, "mode", request->mode);
}

static int print_manifest(const struct request *request, enum output_format format,
                          struct error *err)
{
    AUTO(bitstream_close) struct bitstream *bitstream = bitstream_open(request->file, err);

    if (!bitstream)
        return -1;

    json_auto_t *declaration = describe_bitstream(request, bitstream, err);
    json_auto_t *mapping = describe_mapping(request, bitstream);

    if (!declaration)
        return -1;
    if (format == OUTPUT_JSON) {
        json_auto_t *list = json_pack("{s:s, s:s, s:[O, O]}", "apiVersion", "v1", "kind", "List",
                                      "items", declaration, mapping);

        output_print(list, format);
        return 0;
    }
    output_print(declaration, format);
    puts("---");
    output_print(mapping, format);
    return 0;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct request request = { .mode = mapping_mode_name(MAPPING_MODE_REGION) };
    enum output_format format = OUTPUT_YAML;
    /* clang-format off */
    const struct flag flags[] = {
        { .name = "url", .value_name = "URL", .text = &request.url, .required = true,
          .help = "where nodes download the file" },
        { .name = "name", .value_name = "NAME", .text = &request.name,
          .help = "of both objects; else from the file's name" },
        { .name = "namespace", .letter = 'n', .value_name = "NAME", .text = &request.namespace,
          .help = "of the AcceleratorFunction, and the Bitstream's owner" },
        { .name = "mode", .value_name = "MODE", .text = &request.mode,
          .help = "of the AcceleratorFunction: region or af" },
        { .name = "signature", .value_name = "FILE", .text = &request.signature_file,
          .help = "from cosign sign-blob or openssl dgst -sha256 -sign" },
        OUTPUT_FLAG(&format, OUTPUT_DATA, "yaml or json"),
        { 0 },
    };
    /* clang-format on */
    struct operands files = { .least = 1, .most = 1 };
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, &files);

    if (status != FLAGS_PARSED)
        return status;

    AUTO_FREE char *default_name = name_from_path(files.values[0]);

    request.file = files.values[0];
    request.name = request.name ?: default_name;
    status = check_request(verb, &request);
    if (status != FLAGS_PARSED)
        return status;
    return print_manifest(&request, format, &err) < 0 ? verb_fail(&err) : EXIT_OK;
}

static const struct verb bitstream_manifest_verb = {
    .name = "bitstream manifest",
    .group = VERB_GROUP_FILES,
    .summary = "Print the Bitstream and AcceleratorFunction that deliver a file to nodes",
    .operands = "FILE",
    .example = "nlb3.gbs --url https://files.example.com/nlb3.gbs",
    .run = run,
};
VERB_REGISTER(bitstream_manifest_verb);
