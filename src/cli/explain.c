#include "cluster.h"

#include <kubefpga/base/text.h>
#include <kubefpga/diagnose/explain.h>

/* Takes NAME, KIND/NAME or KIND NAME, as kubectl does. */
static int parse_target(const struct verb *verb, const struct operands *words,
                        struct kube_target *target)
{
    const char *first = words->values[0];
    const char *slash = words->count == 1 ? strchr(first, '/') : NULL;

    *target = (struct kube_target){ &kube_pods, .name = first };
    if (words->count == 1 && !slash)
        return FLAGS_PARSED;

    AUTO_FREE char *kind = slash ? xstrndup(first, (size_t)(slash - first)) : xstrdup(first);
    target->resource = explain_find_kind(kind);
    target->name = slash ? slash + 1 : words->values[1];
    if (!target->resource)
        return verb_usage_error(verb,
                                "cannot explain a \"%s\": name a pod, deployment, job, "
                                "statefulset, daemonset or replicaset, and a namespace with -n",
                                kind);
    return FLAGS_PARSED;
}

static int find_namespace(const struct cluster *cluster, struct kube_target *target,
                          struct seen *found, struct error *err)
{
    AUTO_FREE char *selector = xasprintf("metadata.name=%s", target->name);
    const struct kube_target everywhere = {
        target->resource,
        .field_selector = selector,
        .metadata_only = true,
    };

    seen_list(found, cluster->client, &everywhere);
    *err = found->failure;
    if (!found->value)
        return -1;
    if (json_array_size(found->value) == 0)
        return error_set(err, "no namespace has %s \"%s\"", target->resource->plural, target->name);
    target->namespace = OBJECT_NAMESPACE(json_array_get(found->value, 0));
    if (json_array_size(found->value) > 1)
        return error_set(err, "%zu namespaces have %s \"%s\", such as %s; choose one with -n",
                         json_array_size(found->value), target->resource->plural, target->name,
                         target->namespace);
    return 0;
}

static int explain(const struct cluster *cluster, const struct kube_target *target, bool every_node,
                   enum output_format format)
{
    AUTO_EXPLAIN_SNAPSHOT struct explain_snapshot snapshot = { 0 };
    AUTO_REPORT struct report report = { 0 };
    struct error err = { 0 };

    if (explain_fetch(&snapshot, cluster->client, target, every_node, &err) < 0) {
        if (err.code == KUBE_NOT_FOUND && target->resource == &kube_pods)
            error_set(&err,
                      "namespace %s has no pod \"%s\"; a pod that was denied does not exist, so "
                      "name its workload instead, as in deployment/NAME or job/NAME",
                      target->namespace, target->name);
        return verb_fail(&err);
    }
    explain_decide(&snapshot, &report);
    return cluster_print_report(&report, !report_has(&report, FINDING_FAILED), format);
}

static int run(const struct verb *verb, int argc, char **argv)
{
    AUTO_CLUSTER struct cluster cluster = { 0 };
    bool all_namespaces = false;
    bool every_node = false;
    enum output_format format = OUTPUT_TEXT;
    /* clang-format off */
    const struct flag flags[] = {
        { .name = "all-namespaces", .letter = 'A', .enabled = &all_namespaces,
          .help = "look for the name in every namespace" },
        { .name = "every-node", .enabled = &every_node,
          .help = "read all of a large cluster, and not just the likeliest nodes" },
        CLUSTER_FLAGS(&cluster, "where the pod is; else the context's"),
        OUTPUT_FLAG(&format, OUTPUT_DATA | OUTPUT_WIDE, "json, yaml or wide"),
        { 0 },
    };
    /* clang-format on */
    struct operands words = { .least = 1, .most = 2 };
    struct kube_target target = { 0 };
    AUTO_SEEN struct seen found = { 0 };
    struct error err = { 0 };
    int status = flags_parse(verb, argc, argv, flags, &words);

    if (status == FLAGS_PARSED)
        status = parse_target(verb, &words, &target);
    if (status != FLAGS_PARSED)
        return status;

    if (cluster_connect(&cluster, "cli", &err) < 0)
        return verb_fail(&err);
    target.namespace = cluster.namespace;
    if (all_namespaces && find_namespace(&cluster, &target, &found, &err) < 0)
        return verb_fail(&err);
    return explain(&cluster, &target, every_node, format);
}

static const struct verb explain_verb = {
    .name = "explain",
    .group = VERB_GROUP_CLUSTER,
    .summary = "Say why a pod has no FPGA yet, and what to do",
    .operands = "[KIND/]NAME",
    .example = "-n team trainer\n-n team deployment/inference",
    .run = run,
};
VERB_REGISTER(explain_verb);
