#include "output.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/claim_names.h>
#include <kubefpga/mapping/files.h>
#include <kubefpga/mapping/mentions.h>
#include <kubefpga/mapping/quota_catalog.h>
#include <kubefpga/mapping/resource_claim.h>
#include <kubefpga/mapping/tuning_verdict.h>
#include <kubefpga/tuning/files.h>

#include <stdio.h>

/* What stands for the webhook and its cluster. */
struct admission {
    struct catalog *catalog;
    struct patch_options options;
    const char *default_namespace;
};

/* Where each built-in kind keeps its pod or pod template. */
static const struct {
    const char *api_version;
    const char *kind;
    const char *path[5];
} workloads[] = {
    { "v1", "Pod", { NULL } },
    { "v1", "PodTemplate", { "template" } },
    { "v1", "ReplicationController", { "spec", "template" } },
    { "apps/v1", "DaemonSet", { "spec", "template" } },
    { "apps/v1", "Deployment", { "spec", "template" } },
    { "apps/v1", "ReplicaSet", { "spec", "template" } },
    { "apps/v1", "StatefulSet", { "spec", "template" } },
    { "batch/v1", "Job", { "spec", "template" } },
    { "batch/v1", "CronJob", { "spec", "jobTemplate", "spec", "template" } },
};

static json_t *find_pod(json_t *object)
{
    for (size_t i = 0; i < ARRAY_SIZE(workloads); i++) {
        if (text_equal(JSON_TEXT_AT(object, "apiVersion"), workloads[i].api_version) &&
            text_equal(JSON_TEXT_AT(object, "kind"), workloads[i].kind))
            return workloads[i].path[0] ? json_at_path(object, workloads[i].path) : object;
    }
    return NULL;
}

static const json_t *find_claim(const json_t *object)
{
    const char *kind = JSON_TEXT_AT(object, "kind");

    if (!text_equal(JSON_TEXT_AT(object, "apiVersion"), DRA_API_VERSION))
        return NULL;
    if (text_equal(kind, "ResourceClaimTemplate"))
        return JSON_AT(object, "spec");
    return text_equal(kind, "ResourceClaim") ? object : NULL;
}

static int name_object(const struct yaml_object *object, struct error *err)
{
    const char *name = JSON_TEXT_AT(object->value, "metadata", "name");

    error_wrap(err, "%s \"%s\"", JSON_TEXT_AT(object->value, "kind"),
               name[0] ? name : JSON_TEXT_AT(object->value, "metadata", "generateName"));
    return yaml_locate_error(object, NULL, err);
}

static void print_warning(const struct yaml_object *object, struct error *warning)
{
    name_object(object, warning);
    fprintf(stderr, "%s: warning: %s\n", verb_program_name(), warning->text);
}

static void print_warnings(const struct yaml_object *object, const json_t *warnings)
{
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        struct error warning = { 0 };

        error_set(&warning, "%s", json_text_or_empty(json_array_get(warnings, i)));
        print_warning(object, &warning);
    }
}

static const char *namespace_of(const struct yaml_object *object, const struct admission *admission)
{
    const char *own = JSON_TEXT_AT(object->value, "metadata", "namespace");

    return own[0] ? own : admission->default_namespace;
}

/* NULL unless it is a ResourceQuota with FPGA keys. */
static struct quota *read_quota(const struct yaml_object *object)
{
    bool is_quota = text_equal(JSON_TEXT_AT(object->value, "apiVersion"), "v1") &&
                    text_equal(JSON_TEXT_AT(object->value, "kind"), "ResourceQuota");

    return is_quota ? quota_from_json(object->value) : NULL;
}

static void add_quotas(const struct yaml_objects *objects, const struct admission *admission)
{
    for (size_t i = 0; i < objects->count; i++) {
        struct quota *quota = read_quota(&objects->items[i]);

        if (quota)
            quota_catalog_put(admission->options.quotas,
                              namespace_of(&objects->items[i], admission), quota);
    }
}

static void warn_of_quota(const struct yaml_object *object, const struct quota *quota,
                          const struct catalog_view *view, bool claims)
{
    for (size_t i = 0; i < quota->key_count; i++) {
        struct error warning = { 0 };

        if (quota_check_key(quota, i, view, claims, &warning) < 0)
            print_warning(object, &warning);
    }
}

/* By a catalog of their own, since those among the pods' files are given to no pod here. */
static void warn_of_tunings(const struct yaml_objects *objects, const struct admission *admission)
{
    AUTO(tuning_catalog_free) struct tuning_catalog *tunings = tuning_catalog_new();

    for (size_t i = 0; i < objects->count; i++) {
        if (tuning_files_is_tuning(&objects->items[i]))
            tuning_catalog_put(tunings, namespace_of(&objects->items[i], admission),
                               tuning_from_json(objects->items[i].value, NULL));
    }
    for (size_t i = 0; admission->options.tunings && i < objects->count; i++) {
        const struct yaml_object *object = &objects->items[i];

        if (!tuning_files_is_tuning(object))
            continue;

        AUTO(catalog_view_release)
        struct catalog_view *view =
            catalog_view(admission->catalog, namespace_of(object, admission));
        struct tuning_verdict verdict =
            tuning_verdict(tunings, JSON_TEXT_AT(object->value, "metadata", "name"), view);

        if (verdict.problem.text[0])
            print_warning(object, &verdict.problem);
    }
}

static void warn_of_unchecked(const struct yaml_object *object, const json_t *pod,
                              const struct catalog_view *view)
{
    json_auto_t *mentions = mentions_find(object->value, pod);
    const char *resource;
    const json_t *path;

    json_object_foreach (mentions, resource, path) {
        bool is_known = resolve_is_node_level(view, resource, &(struct resource_ids){ 0 }) ||
                        resolve_name(view, resource_bare_name(resource));
        struct error warning = { 0 };

        error_set(&warning, "%.300s in %.300s was not checked, since %s%s", resource,
                  json_string_length(path) > 0 ? json_string_value(path) : "the object",
                  pod ? "that is not a container's resources.limits or resources.requests"
                      : "this apiVersion and kind have no pod that mutate knows",
                  is_known ? "" : "; no usable mapping has that name");
        print_warning(object, &warning);
    }
}

static int mutate_object(const struct yaml_object *object, const struct admission *admission,
                         struct error *err)
{
    const json_t *own = JSON_AT(object->value, "metadata", "namespace");
    json_t *pod = find_pod(object->value);
    const json_t *claim = find_claim(object->value);

    mapping_files_restore_ids(object);
    if (pod && own && !json_is_null(own) && !json_is_string(own)) {
        error_set(err, "metadata.namespace must be text: quote it");
        return name_object(object, err);
    }

    AUTO(catalog_view_release)
    struct catalog_view *view = catalog_view(admission->catalog, namespace_of(object, admission));
    AUTO(quota_free) struct quota *quota = read_quota(object);
    AUTO_PATCH struct patch patch = { 0 };

    if (quota)
        warn_of_quota(object, quota, view, admission->options.claims);
    else
        warn_of_unchecked(object, pod, view);
    if (pod && patch_pod(pod, view, &admission->options, &patch, err) < 0)
        return name_object(object, err);
    if (claim && patch_claim(claim, view, &admission->options, &patch, err) < 0)
        return name_object(object, err);
    /* A claim is only checked: the webhook narrows each as it is made, and would do so again. */
    if (pod && patch_apply(&patch, pod, err) < 0)
        return name_object(object, err);
    print_warnings(object, patch.warnings);
    return 0;
}

/* Reports every denial, not only the first. */
static int mutate_all(const struct yaml_objects *objects, const struct admission *admission)
{
    int status = EXIT_OK;

    for (size_t i = 0; i < objects->count; i++) {
        struct error err = { 0 };

        if (mutate_object(&objects->items[i], admission, &err) < 0)
            status = verb_fail(&err);
    }
    return status;
}

static void print_objects(const struct yaml_objects *objects, enum output_format format)
{
    if (format == OUTPUT_JSON && objects->count > 1) {
        json_auto_t *list =
            json_pack("{s:s, s:s, s:[]}", "apiVersion", "v1", "kind", "List", "items");

        for (size_t i = 0; i < objects->count; i++)
            json_array_append(JSON_AT(list, "items"), objects->items[i].value);
        output_print(list, format);
        return;
    }
    for (size_t i = 0; i < objects->count; i++) {
        if (i > 0)
            puts("---");
        output_print(objects->items[i].value, format);
    }
}

static size_t count_stdin(const struct flag_list *paths)
{
    size_t count = 0;

    for (size_t i = 0; i < paths->count; i++)
        count += text_equal(paths->values[i], "-");
    return count;
}

static int load_mappings(const struct flag_list *paths, const struct admission *admission,
                         struct error *err)
{
    struct tuning_catalog *tunings = admission->options.tunings;
    AUTO_YAML_OBJECTS struct yaml_objects objects = { 0 };

    for (size_t i = 0; i < paths->count; i++) {
        if (yaml_read_manifests(paths->values[i], &objects, err) < 0)
            return -1;
    }
    if (mapping_files_add(&objects, admission->default_namespace, admission->catalog, err) < 0 ||
        (tunings && tuning_files_add(&objects, admission->default_namespace, tunings, err) < 0))
        return -1;
    add_quotas(&objects, admission);
    warn_of_tunings(&objects, admission);
    return 0;
}

static int mutate_files(const struct flag_list *files, const struct flag_list *mappings,
                        const char *namespace, const struct patch_flags *patch,
                        enum output_format format)
{
    AUTO(catalog_free) struct catalog *catalog = catalog_new();
    AUTO(tuning_catalog_free)
    struct tuning_catalog *tunings = patch->tuning ? tuning_catalog_new() : NULL;
    AUTO(quota_catalog_free) struct quota_catalog *quotas = quota_catalog_new();
    const struct admission admission = {
        catalog,
        { .warm_placement = patch->warm_placement,
          .claims = patch->claims,
          .tunings = tunings,
          .quotas = quotas },
        namespace,
    };
    AUTO_YAML_OBJECTS struct yaml_objects objects = { 0 };
    struct error err = { 0 };

    catalog_set_shell_policy(catalog, shell_flags_policy(&patch->shells));
    if (load_mappings(mappings, &admission, &err) < 0)
        return verb_fail(&err);
    for (size_t i = 0; i < files->count; i++) {
        if (yaml_read_manifests(files->values[i], &objects, &err) < 0)
            return verb_fail(&err);
    }
    if (objects.count == 0) {
        error_set(&err, "no objects in %s",
                  count_stdin(files) > 0 ? "standard input" : files->values[0]);
        return verb_fail(&err);
    }

    add_quotas(&objects, &admission);
    warn_of_tunings(&objects, &admission);

    /* After a denial nothing is printed, so that a pipe to kubectl applies all or nothing. */
    int status = mutate_all(&objects, &admission);

    if (status == EXIT_OK)
        print_objects(&objects, format);
    return status;
}

static int run(const struct verb *verb, int argc, char **argv)
{
    struct flag_list files = { 0 };
    struct flag_list mappings = { 0 };
    struct patch_flags patch = PATCH_FLAG_DEFAULTS;
    const char *namespace = "default";
    enum output_format format = OUTPUT_YAML;
    const struct flag flags[] = {
        { .name = "filename",
          .letter = 'f',
          .value_name = "FILE",
          .list = &files,
          .required = true,
          .help = "pods and workloads: a file, a directory, or - for standard input" },
        { .name = "mappings",
          .value_name = "FILE",
          .list = &mappings,
          .help = "mappings, Bitstreams, KernelTunings and ResourceQuotas, in the same forms "
                  "(required without --amd-plugin-names)" },
        { .name = "namespace",
          .letter = 'n',
          .value_name = "NAME",
          .text = &namespace,
          .help = "for objects and mappings that name none" },
        PATCH_FLAGS(&patch),
        OUTPUT_FLAG(&format, OUTPUT_DATA, "yaml (the default) or json"),
        { 0 },
    };
    int status = flags_parse(verb, argc, argv, flags, NULL);

    if (status != FLAGS_PARSED)
        return status;
    if (mappings.count == 0 && !patch.shells.is_on)
        return verb_usage_error(verb, "--mappings is required");
    if (count_stdin(&files) + count_stdin(&mappings) > 1)
        return verb_usage_error(verb, "standard input can be read only once");
    return mutate_files(&files, &mappings, namespace[0] ? namespace : "default", &patch, format);
}

static const struct verb mutate_verb = {
    .name = "mutate",
    .group = VERB_GROUP_FILES,
    .summary = "Show what admission makes of pods and workloads, without a cluster",
    .example = "-f pod.yaml --mappings mappings.yaml\n"
               "-f manifests/ --mappings mappings.yaml -n team-a -o json",
    .run = run,
};
VERB_REGISTER(mutate_verb);
