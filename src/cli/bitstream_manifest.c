#include "builds.h"
#include "output.h"

#include <kubefpga/base/text.h>
#include <kubefpga/bitstream/signature.h>
#include <kubefpga/mapping/mapping.h>
#include <kubefpga/objects/bitstream.h>
#include <kubefpga/registry/reference.h>

#include <ctype.h>
#include <stdio.h>

/* As the CRD has it. */
#define URL_PATTERN "^https?://[^/?#[:space:]][^[:space:]]*$"
/* An object's name that can also follow "fpga.intel.com/" in a pod. */
#define LABEL_PATTERN "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
#define NAME_PATTERN "^" LABEL_PATTERN "(\\." LABEL_PATTERN ")*$"

enum {
    MAX_NAME_LENGTH = 63,
    MAX_BUILDS = 8, /* of an FpgaFunction */
    SHORT_ID_LENGTH = 8,
};

struct request {
    struct operands sources; /* files and references */
    struct pull_options pull;
    struct flag_list urls;
    struct flag_list names;
    struct flag_list signature_files;
    const char *function;
    const char *default_name;
    const char *namespace;
    const char *mode;
};

/* "builds/NLB_mode 3.gbs" and "oci://HOST/nlb-mode-3:v1" give "nlb-mode-3". The caller frees it. */
static char *name_from_source(const char *source)
{
    const char *next = basename(source);
    const char *end = reference_recognise(source) ? next + strcspn(next, ":@")
                                                  : strrchr(next, '.') ?: next + strlen(next);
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

static int check_name(const char *name, const char *flag, struct error *err)
{
    if (strlen(name) <= MAX_NAME_LENGTH && text_matches(name, NAME_PATTERN))
        return 0;
    return error_set(err,
                     "\"%s\" cannot name a function: give --%s up to %d lower-case letters, "
                     "digits, dashes and dots",
                     name, flag, MAX_NAME_LENGTH);
}

static int check_url(const char *url, struct error *err)
{
    struct reference reference;

    if (reference_recognise(url))
        return reference_parse(url, &reference, err);
    if (text_matches(url, URL_PATTERN))
        return 0;
    return error_set(err, "--url must start with https:// or http:// and a host, or with oci://, "
                          "and have no spaces");
}

static int check_sources(const struct request *request, struct error *err)
{
    size_t files = 0;

    for (size_t i = 0; i < request->sources.count; i++) {
        const char *source = request->sources.values[i];

        if (!reference_recognise(source))
            files++;
        else if (check_url(source, err) < 0)
            return -1;
    }
    if (request->urls.count != files)
        return error_set(err, "--url is required once for each file, in the same order; an oci:// "
                              "reference takes its place and the file's");
    if (request->pull.titles.count > 0 && files == request->sources.count)
        return error_set(err, "--file picks among the files of an oci:// reference");
    for (size_t i = 0; i < files; i++) {
        if (check_url(request->urls.values[i], err) < 0)
            return -1;
    }
    return 0;
}

static int check_request(const struct request *request, struct error *err)
{
    if (check_sources(request, err) < 0)
        return -1;
    if (request->mode && request->function)
        return error_set(err, "an FpgaFunction has no mode: leave out --mode or --function");
    if (request->mode && !TEXT_IS_ONE_OF(request->mode, mapping_mode_name(MAPPING_MODE_REGION),
                                         mapping_mode_name(MAPPING_MODE_AF)))
        return error_set(err, "unknown mode \"%s\": use region or af", request->mode);
    if (request->namespace && !text_matches(request->namespace, "^" LABEL_PATTERN "$"))
        return error_set(err, "\"%s\" is not a namespace's name", request->namespace);
    for (size_t i = 0; i < request->names.count; i++) {
        if (check_name(request->names.values[i], "name", err) < 0)
            return -1;
    }
    return request->function ? check_name(request->function, "function", err) : 0;
}

/* Appends the spec of each build's Bitstream. */
static int read_builds(const struct request *request, json_t *specs, struct error *err)
{
    const char *const *next_url = request->urls.values;

    for (size_t i = 0; i < request->sources.count; i++) {
        const char *source = request->sources.values[i];
        int result = reference_recognise(source) ? builds_pull(source, &request->pull, specs, err)
                                                 : builds_read(source, *next_url++, specs, err);

        if (result < 0)
            return -1;
    }
    return 0;
}

/* An AcceleratorFunction has an AFU ID, which would change with each rebuild of an xclbin. */
static int choose_kind(struct request *request, const json_t *specs, struct error *err)
{
    const struct flag_list *names = &request->names;

    if (request->function)
        return 0;
    if (builds_have_xclbin(specs)) {
        if (request->mode)
            return error_set(err, "an xclbin gets an FpgaFunction, which has no mode: leave out "
                                  "--mode");
        request->function = names->count == 1 ? names->values[0] : request->default_name;
        return check_name(request->function, "function", err);
    }
    if (json_array_size(specs) > 1)
        return error_set(err, "several builds make one FpgaFunction: name it with --function");
    if (names->count == 0)
        request->names = (struct flag_list){ { request->default_name }, 1 };
    return check_name(names->values[0], "name", err);
}

static const char *interface_of(const json_t *specs, size_t index)
{
    return JSON_TEXT_AT(json_array_get(specs, index), "interfaceId");
}

/* Whether another build's interface ID begins with the same `length` digits. */
static bool shares_interface(const json_t *specs, size_t index, size_t length)
{
    for (size_t i = 0; i < json_array_size(specs); i++) {
        if (i != index && strncmp(interface_of(specs, i), interface_of(specs, index), length) == 0)
            return true;
    }
    return false;
}

static int check_builds(const struct request *request, const json_t *specs, struct error *err)
{
    const struct flag_list *names = &request->names;
    size_t signatures = request->signature_files.count;
    size_t count = json_array_size(specs);

    if (count > MAX_BUILDS)
        return error_set(err, "an FpgaFunction has up to %d builds, not %zu", MAX_BUILDS, count);
    if ((names->count > 0 && names->count != count) || (signatures > 0 && signatures != count))
        return error_set(err, "give --name and --signature once for each build, or not at all");
    for (size_t i = 0; i < count; i++) {
        if (shares_interface(specs, i, BITSTREAM_ID_SIZE))
            return error_set(err,
                             "two of the builds are for interface %s, and an FpgaFunction has one "
                             "for each; make a function of each version",
                             interface_of(specs, i));
        if (names->count > 0 && text_is_among(names->values[i], names->values, i))
            return error_set(err, "two builds cannot both be named %s", names->values[i]);
    }
    return 0;
}

/*
 * Not after the file, since versions of a function often share a file's name, and the second
 * one's Bitstream would replace the first's. A rebuild keeps the name, and so is rolled out.
 */
static json_t *name_build(const struct request *request, const json_t *specs, size_t index)
{
    /* A timestamp begins with zeros. */
    bool needs_all = strlen(interface_of(specs, index)) == BITSTREAM_TIMESTAMP_DIGITS ||
                     shares_interface(specs, index, SHORT_ID_LENGTH);
    int digits = needs_all ? BITSTREAM_ID_SIZE : SHORT_ID_LENGTH;

    if (request->names.count > 0)
        return json_string(request->names.values[index]);
    return json_sprintf("%s-%.*s", request->function, digits, interface_of(specs, index));
}

static int add_signature(json_t *spec, const char *path, struct error *err)
{
    struct signature signature;

    if (signature_read(path, &signature, err) < 0)
        return -1;
    json_object_set_new(spec, "signature", json_base64(signature.der, signature.length));
    return 0;
}

static json_t *describe(const char *api_version, const char *kind, const char *name,
                        const char *namespace, json_t *spec)
{
    return json_pack("{s:s, s:s, s:{s:s, s:s*}, s:O}", "apiVersion", api_version, "kind", kind,
                     "metadata", "name", name, "namespace", namespace, "spec", spec);
}

static json_t *describe_function(const struct request *request, json_t *names)
{
    json_auto_t *spec = json_pack("{s:O}", "bitstreams", names);

    return describe(kube_bitstreams.api_version, "FpgaFunction", request->function,
                    request->namespace, spec);
}

static json_t *describe_mapping(const struct request *request, const json_t *build)
{
    json_auto_t *spec = json_pack("{s:O, s:O, s:s}", "interfaceId", JSON_AT(build, "interfaceId"),
                                  "afuId", JSON_AT(build, "afuId"), "mode",
                                  request->mode ?: mapping_mode_name(MAPPING_MODE_REGION));

    return describe("fpga.intel.com/v2", "AcceleratorFunction", request->names.values[0],
                    request->namespace, spec);
}

static int describe_all(const struct request *request, json_t *specs, json_t *objects,
                        struct error *err)
{
    json_auto_t *names = json_array();
    json_t *spec;
    size_t index;

    if (check_builds(request, specs, err) < 0)
        return -1;
    json_array_foreach (specs, index, spec) {
        json_t *name = name_build(request, specs, index);

        json_array_append_new(names, name);
        if (request->signature_files.count > 0 &&
            add_signature(spec, request->signature_files.values[index], err) < 0)
            return -1;
        if (request->namespace)
            json_object_set_new(spec, "owner", json_string(request->namespace));
        json_array_append_new(objects, describe(kube_bitstreams.api_version, "Bitstream",
                                                json_string_value(name), NULL, spec));
    }
    json_array_append_new(objects, request->function
                                       ? describe_function(request, names)
                                       : describe_mapping(request, json_array_get(specs, 0)));
    return 0;
}

static void print_objects(json_t *objects, enum output_format format)
{
    if (format == OUTPUT_JSON) {
        json_auto_t *list =
            json_pack("{s:s, s:s, s:O}", "apiVersion", "v1", "kind", "List", "items", objects);

        output_print(list, format);
        return;
    }
    for (size_t i = 0; i < json_array_size(objects); i++) {
        if (i > 0)
            puts("---");
        output_print(json_array_get(objects, i), format);
    }
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct request request = { .sources = { .least = 1, .most = MAX_BUILDS } };
    enum output_format format = OUTPUT_YAML;
    /* clang-format off */
    const struct flag flags[] = {
        { .name = "url", .value_name = "URL", .list = &request.urls,
          .help = "where nodes download the file; once for each" },
        { .name = "function", .value_name = "NAME", .text = &request.function,
          .help = "print an FpgaFunction of the builds; else a GBS or AOCX gets an "
                  "AcceleratorFunction" },
        { .name = "name", .value_name = "NAME", .list = &request.names,
          .help = "of each Bitstream, and of an AcceleratorFunction" },
        { .name = "namespace", .letter = 'n', .value_name = "NAME", .text = &request.namespace,
          .help = "of the function, and the Bitstreams' owner" },
        { .name = "mode", .value_name = "MODE", .text = &request.mode,
          .help = "of an AcceleratorFunction: region, the default, or af" },
        { .name = "signature", .value_name = "FILE", .list = &request.signature_files,
          .help = "of each build, from cosign sign-blob or openssl dgst -sha256 -sign" },
        { .name = "file", .value_name = "TITLE", .list = &request.pull.titles,
          .help = "take this file of an artifact that has several" },
        { .name = "registry-ca", .value_name = "FILE", .text = &request.pull.ca_file,
          .help = "CA certificates to trust for a registry; else $SSL_CERT_FILE" },
        OUTPUT_FLAG(&format, OUTPUT_DATA, "yaml or json"),
        { 0 },
    };
    /* clang-format on */
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, &request.sources);

    if (status != FLAGS_PARSED)
        return status;

    /* Two files of one artifact must not get one name. */
    AUTO_FREE char *default_name = name_from_source(
        request.pull.titles.count > 0 ? request.pull.titles.values[0] : request.sources.values[0]);
    json_auto_t *specs = json_array();
    json_auto_t *objects = json_array();

    request.default_name = default_name;
    request.pull.takes_several = request.function || request.sources.count > 1;
    if (check_request(&request, &err) < 0)
        return verb_usage_error(verb, "%s", err.text);
    if (read_builds(&request, specs, &err) < 0)
        return verb_fail(&err);
    if (choose_kind(&request, specs, &err) < 0)
        return verb_usage_error(verb, "%s", err.text);
    if (describe_all(&request, specs, objects, &err) < 0)
        return verb_fail(&err);
    print_objects(objects, format);
    return EXIT_OK;
}

static const struct verb bitstream_manifest_verb = {
    .name = "bitstream manifest",
    .group = VERB_GROUP_FILES,
    .summary = "Print the Bitstreams and the function that deliver files to nodes",
    .operands = "FILE|oci://REFERENCE...",
    .example = "--function nlb3 nlb3.gbs --url https://files.example.com/nlb3.gbs -n team\n"
               "--function nlb3 oci://registry.example.com/fpga/nlb3:v1 -n team\n"
               "--function compress u55c.xclbin --url https://example.com/u55c.xclbin "
               "n6001.gbs --url https://example.com/n6001.gbs",
    .run = run,
};
VERB_REGISTER(bitstream_manifest_verb);
