#include <kubefpga/mapping/demand.h>

#include "pod.h"
#include "quantity.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/shell.h>

#include <sys/param.h>

enum {
    MAX_NAME_LENGTH = 253, /* of any Kubernetes object */
    MAX_NUMBER_DIGITS = 9,
    MAX_ANNOTATION_SIZE = 256 * 1024, /* the API server's limit for all of them together */
};

#define APPEND(items, count)                                                                       \
    ((items) = xreallocarray((items), (count) + 1, sizeof *(items)), &(items)[(count)++])

const char *container_kind_list(enum container_kind kind)
{
    return kind == CONTAINER_APP ? "containers" : "initContainers";
}

const char *demand_item_name(const struct demand_item *request)
{
    return request->is_claim ? request->name : request->shell ?: resource_bare_name(request->name);
}

const struct demand_claim *demand_find_claim(const struct pod_demand *demand, const char *name)
{
    for (size_t i = 0; i < demand->claim_count; i++) {
        if (text_equal(demand->claims[i].name, name))
            return &demand->claims[i];
    }
    return NULL;
}

static int check_type(struct pod_part part, json_type type, const char *what, struct error *err)
{
    if (pod_is_absent(part) || json_typeof(part.json) == type)
        return 0;
    return error_set(err, "%s must be %s", what, type == JSON_ARRAY ? "a list" : "an object");
}

/* NULL unless it is a string that C's functions see all of. */
static const char *whole_text(struct pod_part part)
{
    const char *text = json_string_value(part.json);

    return text && strlen(text) == json_string_length(part.json) ? text : NULL;
}

static int compare_items(const void *a, const void *b)
{
    return strcmp(((const struct demand_item *)a)->name, ((const struct demand_item *)b)->name);
}

static int read_count(struct pod_part value, const char *name, unsigned *count, struct error *err)
{
    *count = 0;
    if (pod_is_absent(value) || quantity_read_count(value.json, count))
        return 0;
    return error_set(err, "the count of %.300s must be a whole number, 0 or more", name);
}

/* An absent request takes its limit's value, but a limit has no default. */
static int read_request(struct pod_part limits, struct pod_part requests, const char *name,
                        unsigned *count, struct error *err)
{
    struct pod_part request = pod_member(requests, name);
    unsigned requested;

    if (read_count(pod_member(limits, name), name, count, err) < 0 ||
        read_count(request, name, &requested, err) < 0)
        return -1;
    if (request.json && requested != *count)
        return error_set(err, "%.300s needs a limit that equals its request", name);
    if (*count > 0 && strlen(strchr(name, '/') + 1) > MAX_NAME_LENGTH)
        return error_set(err, "the resource name %.80s... is too long", name);
    return 0;
}

/* `units` counts those of the container so far. */
static int add_request(struct container_demand *container, struct demand_item request,
                       unsigned *units, struct error *err)
{
    *units += request.count;
    if (*units > DEMAND_MAX_CONTAINER_UNITS)
        return error_set(err, "a container may ask for at most %d FPGAs",
                         DEMAND_MAX_CONTAINER_UNITS);
    if (request.count == 0)
        return 0;

    struct shell shell = shell_of_resource(request.name);
    request.name = xstrdup(request.name);
    request.shell = shell.text[0] ? xstrdup(shell_mapping_name(shell).text) : NULL;
    *APPEND(container->requests, container->request_count) = request;
    return 0;
}

/* An entry that names no request stands for all of the claim's. */
static int read_claimed(struct container_demand *container, const struct pod_demand *demand,
                        struct pod_part entries, unsigned *units, struct error *err)
{
    for (size_t i = 0; i < json_array_size(entries.json); i++) {
        struct pod_part entry = pod_item(entries, i);
        const char *name = pod_text(entry, "name");

        if (!claim_name_is_ours(name))
            continue;

        const struct demand_claim *claim = demand_find_claim(demand, name);
        if (!claim)
            return error_set(err, "its claim %.63s is not in the pod's resourceClaims", name);

        unsigned count = pod_text(entry, "request")[0] ? 1 : claim->units;
        if (add_request(container, (struct demand_item){ claim->mapping, count, .is_claim = true },
                        units, err) < 0)
            return -1;
    }
    return 0;
}

static bool is_for_fpga(const struct pod_demand *demand, const char *resource)
{
    return resource_bare_name(resource) ||
           (demand->reads_shells && shell_of_resource(resource).text[0]);
}

static int read_requests(struct container_demand *container, const struct pod_demand *demand,
                         struct pod_part resources, struct error *err)
{
    struct pod_part limits = pod_member(resources, "limits");
    struct pod_part requests = pod_member(resources, "requests");
    struct pod_part claims = pod_member(resources, "claims");
    unsigned units = 0;
    unsigned count;
    const char *name;
    const json_t *value;

    if (check_type(resources, JSON_OBJECT, "resources", err) < 0 ||
        check_type(limits, JSON_OBJECT, "resources.limits", err) < 0 ||
        check_type(requests, JSON_OBJECT, "resources.requests", err) < 0 ||
        check_type(claims, JSON_ARRAY, "resources.claims", err) < 0)
        return -1;

    json_object_foreach (limits.json, name, value) {
        if (!is_for_fpga(demand, name))
            continue;
        if (read_request(limits, requests, name, &count, err) < 0 ||
            add_request(container, (struct demand_item){ (char *)name, .count = count }, &units,
                        err) < 0)
            return -1;
    }
    json_object_foreach (requests.json, name, value) {
        if (is_for_fpga(demand, name) && !pod_member(limits, name).json &&
            read_request(limits, requests, name, &count, err) < 0)
            return -1;
    }
    if (read_claimed(container, demand, claims, &units, err) < 0)
        return -1;
    if (container->request_count > 1)
        qsort(container->requests, container->request_count, sizeof *container->requests,
              compare_items);
    return 0;
}

/* The n of <prefix>n, as we would write it; else 0. */
static unsigned variable_number(const char *name, const char *prefix)
{
    if (!text_starts_with(name, prefix))
        return 0;

    const char *digits = name + strlen(prefix);
    size_t length = strspn(digits, "0123456789");
    if (digits[length] || digits[0] == '0' || length > MAX_NUMBER_DIGITS)
        return 0;
    return (unsigned)strtoul(digits, NULL, 10);
}

bool demand_is_pair_variable(const char *name)
{
    return variable_number(name, DEMAND_AFU_VARIABLE) > 0 ||
           variable_number(name, DEMAND_REGION_VARIABLE) > 0;
}

static int read_variable(struct container_demand *container, struct pod_part entry, size_t position,
                         struct error *err)
{
    struct pod_part name_value = pod_member(entry, "name");
    const char *name = whole_text(name_value);

    if (check_type(entry, JSON_OBJECT, "each entry of env", err) < 0)
        return -1;
    if (!pod_is_absent(name_value) && !json_is_string(name_value.json))
        return error_set(err, "env[%zu].name must be a string", position);

    unsigned afu_number = name ? variable_number(name, DEMAND_AFU_VARIABLE) : 0;
    unsigned region_number = name ? variable_number(name, DEMAND_REGION_VARIABLE) : 0;
    if (afu_number == 0 && region_number == 0)
        return 0;
    if (container->variable_count == DEMAND_MAX_VARIABLES)
        return error_set(err, "env has more than %d FPGA variables", DEMAND_MAX_VARIABLES);

    struct pod_part value = pod_member(entry, "value");
    if (!pod_is_absent(value) && !json_is_string(value.json))
        return error_set(err, "the value of %s must be a string", name);

    struct demand_variable *variable = APPEND(container->variables, container->variable_count);
    *variable = (struct demand_variable){
        .position = (unsigned)position,
        .number = afu_number + region_number,
        .is_afu = afu_number > 0,
        .is_literal = pod_is_absent(pod_member(entry, "valueFrom")),
    };
    if (!variable->is_literal || !TEXT_COPY(variable->value, whole_text(value)))
        variable->value[0] = '\0';
    return 0;
}

static int read_variables(struct container_demand *container, struct pod_part env,
                          struct error *err)
{
    if (check_type(env, JSON_ARRAY, "env", err) < 0)
        return -1;
    for (size_t i = 0, count = json_array_size(env.json); i < count; i++) {
        struct pod_part entry = pod_item(env, i);

        if (!pod_is_absent(entry) && read_variable(container, entry, i, err) < 0)
            return -1;
    }
    return 0;
}

/* The annotation grants nothing, so whatever is wrong with it is passed over. */
static void read_hints(struct container_demand *container, const json_t *hints)
{
    const json_t *entries = json_object_getn(hints, container->name, strlen(container->name));
    size_t count = MIN(json_array_size(entries), DEMAND_MAX_CONTAINER_UNITS);

    for (size_t i = 0; i < count; i++) {
        json_t *entry = json_array_get(entries, i);
        const char *name = "";
        json_int_t units = 1;

        json_unpack(entry, "{s:s, s:I}", "name", &name, "count", &units);
        if (name[0] && strlen(name) <= MAX_NAME_LENGTH)
            *APPEND(container->hints, container->hint_count) = (struct demand_item){
                .name = xstrdup(name),
                .count = (unsigned)MIN(MAX(units, 1), DEMAND_MAX_CONTAINER_UNITS),
            };
    }
}

static bool is_node_level(const struct demand_item *request)
{
    return resource_parse(request->name, &(struct resource_ids){ 0 });
}

/* After our patch others are called again, and a LimitRange or an injector puts names back. */
static void discount_repeats(struct container_demand *container)
{
    bool is_translated = false;
    bool has_claims = false;

    for (size_t i = 0; i < container->request_count; i++) {
        is_translated |= is_node_level(&container->requests[i]);
        has_claims |= container->requests[i].is_claim;
    }
    for (size_t i = 0; (is_translated || has_claims) && i < container->request_count; i++) {
        struct demand_item *request = &container->requests[i];

        if (request->is_claim)
            continue;
        if (is_node_level(request)) {
            request->count = has_claims ? 0 : request->count;
            continue;
        }
        for (size_t j = 0; j < container->hint_count; j++) {
            if (text_equal(demand_item_name(request), container->hints[j].name))
                request->count = 0;
        }
    }
}

static void release_items(struct demand_item *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(items[i].name);
        free(items[i].shell);
    }
    free(items);
}

static void release_container(struct container_demand *container)
{
    free(container->name);
    release_items(container->requests, container->request_count);
    free(container->variables);
    release_items(container->hints, container->hint_count);
}

static int read_container(struct container_demand *container, const struct pod_demand *demand,
                          struct pod_part object, struct error *err)
{
    if (check_type(object, JSON_OBJECT, "it", err) < 0 ||
        read_requests(container, demand, pod_member(object, "resources"), err) < 0)
        return -1;
    if (container->request_count == 0)
        return 0;

    const char *name = whole_text(pod_member(object, "name"));
    if (!name || !name[0] || strlen(name) > MAX_NAME_LENGTH)
        return error_set(err, "it needs a name: a string of at most 63 characters");
    container->name = xstrdup(name);
    if (container->kind == CONTAINER_INIT &&
        text_equal(pod_text(object, "restartPolicy"), "Always"))
        container->kind = CONTAINER_SIDECAR;
    return read_variables(container, pod_member(object, "env"), err);
}

static int read_containers(struct pod_demand *demand, struct pod_part spec,
                           enum container_kind kind, unsigned *pod_units, struct error *err)
{
    const char *key = container_kind_list(kind);
    struct pod_part list = pod_member(spec, key);

    if (check_type(list, JSON_ARRAY, key, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(list.json); i++) {
        struct pod_part object = pod_item(list, i);
        struct container_demand container = { .kind = kind, .position = (unsigned)i };

        if (pod_is_absent(object))
            continue;
        if (read_container(&container, demand, object, err) < 0) {
            const char *name = pod_text(object, "name");

            release_container(&container);
            return name[0] ? error_wrap(err, "container \"%.63s\"", name)
                           : error_wrap(err, "%s[%zu]", key, i);
        }
        if (container.request_count == 0)
            continue;
        *APPEND(demand->containers, demand->container_count) = container;
        for (size_t j = 0; j < container.request_count; j++) {
            const struct demand_item *request = &container.requests[j];

            *pod_units += request->count;
            demand->as_claims |= !text_starts_with(request->name, RESOURCE_PREFIX);
        }
        if (*pod_units > DEMAND_MAX_POD_UNITS)
            return error_set(err, "a pod may ask for at most %d FPGAs", DEMAND_MAX_POD_UNITS);
    }
    return 0;
}

/* One that its author has named otherwise is the author's, even if it has our template. */
static int read_claims(struct pod_demand *demand, struct pod_part claims, struct error *err)
{
    if (check_type(claims, JSON_ARRAY, "resourceClaims", err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(claims.json); i++) {
        struct pod_part claim = pod_item(claims, i);
        const char *name = pod_text(claim, "name");
        unsigned units;
        struct object_name mapping =
            claim_template_mapping(pod_text(claim, "resourceClaimTemplateName"), &units);

        if (!claim_name_is_ours(name))
            continue;
        if (!mapping.text[0] || strlen(name) > MAX_NAME_LENGTH)
            return error_set(err, "resourceClaims: the name %.63s is kept for kubefpga's own",
                             name);
        if (demand->claim_count == DEMAND_MAX_CLAIMS)
            return error_set(err, "a pod may claim at most %d functions", DEMAND_MAX_CLAIMS);
        *APPEND(demand->claims, demand->claim_count) =
            (struct demand_claim){ xstrdup(name), xstrdup(mapping.text), units };
    }
    return 0;
}

static int check_names_differ(const struct pod_demand *demand, struct error *err)
{
    for (size_t i = 0; i < demand->container_count; i++) {
        for (size_t j = 0; j < i; j++) {
            if (text_equal(demand->containers[i].name, demand->containers[j].name))
                return error_set(err, "two containers are named \"%s\"",
                                 demand->containers[i].name);
        }
    }
    return 0;
}

json_t *demand_read_annotation(const json_t *text)
{
    if (!json_is_string(text) || json_string_length(text) > MAX_ANNOTATION_SIZE)
        return NULL;
    return json_loadb(json_string_value(text), json_string_length(text), 0, NULL);
}

static int read_metadata(struct pod_demand *demand, struct pod_part metadata, struct error *err)
{
    struct pod_part annotations = pod_member(metadata, "annotations");

    if (check_type(metadata, JSON_OBJECT, "metadata", err) < 0 ||
        check_type(pod_member(metadata, "labels"), JSON_OBJECT, "metadata.labels", err) < 0 ||
        check_type(annotations, JSON_OBJECT, "metadata.annotations", err) < 0)
        return -1;

    json_auto_t *hints = demand_read_annotation(pod_member(annotations, DEMAND_ANNOTATION).json);
    for (size_t i = 0; hints && i < demand->container_count; i++) {
        read_hints(&demand->containers[i], hints);
        if (text_equal(pod_text(metadata, "uid"), DEMAND_ADMITTED_UID))
            discount_repeats(&demand->containers[i]);
    }
    return 0;
}

static int read_pod(struct pod_demand *demand, struct pod_part pod, struct error *err)
{
    struct pod_part spec = pod_member(pod, "spec");
    unsigned units = 0;

    if (check_type(pod, JSON_OBJECT, "the pod", err) < 0 ||
        check_type(spec, JSON_OBJECT, "spec", err) < 0 ||
        read_claims(demand, pod_member(spec, "resourceClaims"), err) < 0 ||
        read_containers(demand, spec, CONTAINER_INIT, &units, err) < 0 ||
        read_containers(demand, spec, CONTAINER_APP, &units, err) < 0 ||
        check_names_differ(demand, err) < 0)
        return -1;
    return units > 0 ? read_metadata(demand, pod_member(pod, "metadata"), err) : 0;
}

static struct pod_demand *demand_new_of_pod(const json_t *pod, bool reads_shells)
{
    struct pod_demand *demand = xmalloc(sizeof *demand);
    struct error problem = { 0 };

    *demand = (struct pod_demand){ .reads_shells = reads_shells };
    if (read_pod(demand, pod_root(pod), &problem) < 0)
        demand->problem = xstrdup(problem.text);
    return demand;
}

struct pod_demand *pod_demand_from_json(const json_t *pod)
{
    return demand_new_of_pod(pod, false);
}

struct pod_demand *pod_demand_with_shells(const json_t *pod)
{
    return demand_new_of_pod(pod, true);
}

struct pod_demand *demand_new_of_claim(void)
{
    struct pod_demand *demand = xmalloc(sizeof *demand);

    *demand = (struct pod_demand){ .as_claims = true, .is_of_claim = true };
    return demand;
}

void demand_add_request(struct pod_demand *demand, const char *request, const char *mapping)
{
    struct container_demand *container = APPEND(demand->containers, demand->container_count);

    *container = (struct container_demand){ .name = xstrdup(request), .kind = CONTAINER_APP };
    *APPEND(container->requests, container->request_count) =
        (struct demand_item){ xstrdup(mapping), 1, .is_claim = true };
}

void pod_demand_free(struct pod_demand *demand)
{
    if (!demand)
        return;
    for (size_t i = 0; i < demand->container_count; i++)
        release_container(&demand->containers[i]);
    for (size_t i = 0; i < demand->claim_count; i++) {
        free(demand->claims[i].name);
        free(demand->claims[i].mapping);
    }
    free(demand->claims);
    free(demand->containers);
    free(demand->problem);
    free(demand);
}
