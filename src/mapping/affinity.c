#include "affinity.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/steering.h>

#include <sys/param.h>

#define NODE_AFFINITY "nodeAffinity"
#define ANTI_AFFINITY "podAntiAffinity"

enum {
    WEIGHT = 100,
    MAX_REQUIRED_BYTES = 256 * 1024, /* of our expressions, in all of a pod's required terms */
};

/* How many devices of one resource a pod takes, as the scheduler counts them. */
struct need {
    const char *resource;
    unsigned units;
    unsigned lasting;  /* by the sidecars and app containers so far */
    unsigned starting; /* by the init container that is being counted */
};

struct wanted_build {
    const struct mapping_build *build;
    struct steering_label nofile;
};

/* What a pod asks for, without repeats. */
struct wants {
    const char *namespace;
    struct need *needs; /* none for claims, whose selectors leave out reserved cards */
    size_t need_count;
    struct wanted_build *builds; /* all of an FpgaFunction's, since it may get any */
    size_t build_count;
};

static struct need *need_of(struct wants *wants, const char *resource)
{
    for (size_t i = 0; i < wants->need_count; i++) {
        if (text_equal(wants->needs[i].resource, resource))
            return &wants->needs[i];
    }
    wants->needs = xreallocarray(wants->needs, wants->need_count + 1, sizeof *wants->needs);
    wants->needs[wants->need_count] = (struct need){ .resource = resource };
    return &wants->needs[wants->need_count++];
}

static void add_build(struct wants *wants, const struct mapping_build *build)
{
    for (size_t i = 0; i < wants->build_count; i++) {
        struct wanted_build *known = &wants->builds[i];

        if (text_equal(known->build->file.id, build->file.id) &&
            text_equal(known->build->interface_id, build->interface_id)) {
            /* Mode af has no warm label. */
            if (build->warm.text[0])
                known->build = build;
            return;
        }
    }
    wants->builds = xreallocarray(wants->builds, wants->build_count + 1, sizeof *wants->builds);
    wants->builds[wants->build_count++] =
        (struct wanted_build){ build, steering_nofile_label(build->interface_id, build->file.id) };
}

static void add_builds(struct wants *wants, const struct resolved_container *container)
{
    for (size_t i = 0; i < container->function_count; i++) {
        const struct mapping *mapping = container->functions[i].mapping;

        if (mapping->mode == MAPPING_MODE_REGIONDEVEL)
            continue;
        for (size_t j = 0; j < mapping->build_count; j++)
            add_build(wants, &mapping->builds[j]);
    }
}

static void add_needs(struct wants *wants, const struct resolved_container *container)
{
    for (size_t i = 0; i < wants->need_count; i++)
        wants->needs[i].starting = 0;
    for (size_t i = 0; i < container->function_count; i++) {
        const struct resolved_function *function = &container->functions[i];
        struct need *need = need_of(wants, function->build->resource.text);

        if (container->demand->kind == CONTAINER_INIT)
            need->starting += function->count;
        else
            need->lasting += function->count;
        need->units = MAX(need->units, need->lasting + need->starting);
    }
}

static void wants_release(struct wants *wants)
{
    free(wants->needs);
    free(wants->builds);
}

/* A list of expressions or terms gets its commas here. */
static void begin_item(struct buffer *list)
{
    if (list->length > 0)
        APPEND_LITERAL(list, ",");
}

/* Leaves the list of values open. A namespace that comes from a file may hold anything. */
static void begin_expression(struct buffer *list, struct steering_label label, const char *operator)
{
    begin_item(list);
    APPEND_LITERAL(list, "{\"key\":");
    operations_append_string(list, label.text);
    operations_format(list, ",\"operator\":\"%s\",\"values\":[", operator);
}

/* A node fits if it passes one of two lists of expressions. */
struct alternatives {
    struct buffer for_anyone; /* also true of a node with no label of ours */
    struct buffer for_tenant; /* empty where it would be the same */
};

static void alternatives_release(struct alternatives *ours)
{
    buffer_release(&ours->for_anyone);
    buffer_release(&ours->for_tenant);
}

static void require_room(struct alternatives *ours, const struct need *need, const char *namespace)
{
    begin_expression(&ours->for_anyone, steering_room_label(need->resource, ""), "NotIn");
    for (unsigned too_few = 0; too_few < need->units; too_few++)
        operations_format(&ours->for_anyone, too_few > 0 ? ",\"%u\"" : "\"%u\"", too_few);
    APPEND_LITERAL(&ours->for_anyone, "]}");

    begin_expression(&ours->for_tenant, steering_room_label(need->resource, namespace), "Gt");
    operations_format(&ours->for_tenant, "\"%u\"]}", need->units - 1);
}

static void require_file(struct buffer *list, const struct wanted_build *wanted)
{
    begin_expression(list, wanted->nofile, "NotIn");
    APPEND_LITERAL(list, "\"" STEERING_BARRED "\"]}");
}

static struct alternatives alternatives_of(const struct wants *wants)
{
    struct alternatives ours = { 0 };

    buffer_reserve(&ours.for_anyone, USUAL_VALUE_SIZE);
    buffer_reserve(&ours.for_tenant, USUAL_VALUE_SIZE);
    for (size_t i = 0; i < wants->need_count; i++)
        require_room(&ours, &wants->needs[i], wants->namespace);
    for (size_t i = 0; i < wants->build_count; i++) {
        require_file(&ours.for_anyone, &wants->builds[i]);
        if (wants->need_count > 0)
            require_file(&ours.for_tenant, &wants->builds[i]);
    }
    return ours;
}

/*
 * The text of one of the pod's required terms, without our expressions, and cut off where they go.
 * Ours are written afresh, since a pod may be a copy from another namespace.
 */
static void open_term(struct buffer *out, struct pod_part term)
{
    static const char *const rewritten[] = { "matchExpressions" };
    struct pod_part expressions = pod_member(term, "matchExpressions");

    operations_open_object(out, term.json, rewritten, ARRAY_SIZE(rewritten));
    APPEND_LITERAL(out, "\"matchExpressions\":[");
    for (size_t i = 0; i < json_array_size(expressions.json); i++) {
        struct pod_part expression = pod_item(expressions, i);

        if (steering_is_node_label(pod_text(expression, "key")))
            continue;
        operations_append_json(out, expression.json);
        APPEND_LITERAL(out, ",");
    }
}

/* An empty term matches no node, and would match some with our expressions in it. */
static bool can_extend(struct pod_part term)
{
    struct pod_part expressions = pod_member(term, "matchExpressions");

    if (!pod_is_absent(expressions) && !json_is_array(expressions.json))
        return false;
    return json_array_size(expressions.json) > 0 ||
           json_array_size(pod_member(term, "matchFields").json) > 0;
}

static void append_both(struct buffer *list, const char *opened, const struct alternatives *ours)
{
    begin_item(list);
    operations_format(list, "%s%s]}", opened, ours->for_anyone.data);
    if (ours->for_tenant.length > 0)
        operations_format(list, ",%s%s]}", opened, ours->for_tenant.data);
}

/* A node must pass one term, so each of the pod's own becomes two. */
static void extend_terms(struct buffer *list, struct pod_part terms,
                         const struct alternatives *ours)
{
    AUTO_BUFFER struct buffer previous = { 0 };

    for (size_t i = 0; i < json_array_size(terms.json); i++) {
        struct pod_part term = pod_item(terms, i);
        AUTO_BUFFER struct buffer opened = { 0 };

        if (!can_extend(term)) {
            begin_item(list);
            operations_append_json(list, term.json);
            continue;
        }
        open_term(&opened, term);
        /* Two that differ only in our expressions were one. */
        if (text_equal(opened.data, previous.data))
            continue;
        append_both(list, opened.data, ours);
        buffer_release(&previous);
        buffer_append_text(&previous, opened.data);
    }
}

static bool has_terms(struct pod_part terms, const char *text_of_items)
{
    AUTO_FREE char *text = xasprintf("[%s]", text_of_items);
    json_auto_t *parsed = json_loads(text, JSON_ALLOW_NUL, NULL);

    return json_equal(parsed, terms.json);
}

/* False if the pod has too many terms of its own. */
static bool patch_required(struct place *of_nodes, const struct wants *wants,
                           struct pod_part required)
{
    __attribute__((cleanup(alternatives_release))) struct alternatives ours =
        alternatives_of(wants);
    struct place place = place_object(of_nodes, POD_REQUIRED_TERMS, required.json);
    struct pod_part terms = pod_member(required, "nodeSelectorTerms");
    size_t term_count = pod_is_absent(required) ? 1 : json_array_size(terms.json);
    AUTO_BUFFER struct buffer list = { 0 };

    if (term_count * (ours.for_anyone.length + ours.for_tenant.length) > MAX_REQUIRED_BYTES)
        return false;
    if (term_count == 0)
        return true;
    buffer_reserve(&list, 2 * USUAL_VALUE_SIZE);
    if (pod_is_absent(required))
        append_both(&list, "{\"matchExpressions\":[", &ours);
    else
        extend_terms(&list, terms, &ours);
    if (pod_is_absent(required) || !has_terms(terms, list.data)) {
        operations_format(place_begin(&place, "nodeSelectorTerms"), "[%s]", list.data);
        place_end(&place);
    }
    return true;
}

static bool is_preference(struct pod_part term, const char *label, const char *operator)
{
    struct pod_part preference = pod_member(term, "preference");
    struct pod_part expressions = pod_member(preference, "matchExpressions");
    struct pod_part only = pod_item(expressions, 0);

    return json_array_size(expressions.json) == 1 && text_equal(pod_text(only, "key"), label) &&
           text_equal(pod_text(only, "operator"), operator) &&
           json_integer_value(pod_member(term, "weight").json) == WEIGHT &&
           pod_is_absent(pod_member(preference, "matchFields"));
}

static void prefer(struct place *list, struct pod_part own, const char *label, const char *operator)
{
    for (size_t i = 0; i < json_array_size(own.json); i++) {
        if (is_preference(pod_item(own, i), label, operator))
            return;
    }

    struct buffer *term = place_begin(list, NULL);
    operations_format(term,
                      "{\"weight\":%u,\"preference\":{\"matchExpressions\":[{\"key\":", WEIGHT);
    operations_append_string(term, label);
    operations_format(term, ",\"operator\":\"%s\"}]}}", operator);
    place_end(list);
}

static void patch_preferred(struct place *of_nodes, const struct wants *wants, struct pod_part own,
                            bool warm_placement)
{
    struct place list = place_list(of_nodes, POD_PREFERRED_TERMS, own.json);

    for (size_t i = 0; i < wants->build_count; i++)
        prefer(&list, own, wants->builds[i].nofile.text, "DoesNotExist");
    for (size_t i = 0; warm_placement && i < wants->build_count; i++) {
        const struct warm_label *warm = &wants->builds[i].build->warm;

        if (!warm->text[0])
            continue;
        prefer(&list, own, warm->text, "Exists");
        prefer(&list, own, steering_warm_label(*warm, wants->namespace).text, "Exists");
    }
}

/*
 * Keeps the pod off a node that has the label `node`, and a pod of its namespace whose label `uses`
 * is `units` or more. The scheduler also holds a running pod's terms against each new pod, so they
 * must not select smaller ones, for which there may be room.
 */
struct repulsion {
    struct steering_label node;
    struct steering_label uses;
    unsigned units;
    bool is_in_pod;
};

static size_t repulsion_count(const struct wants *wants)
{
    return wants->need_count + wants->build_count;
}

static struct repulsion *repulsions_of(const struct wants *wants)
{
    struct repulsion *all = xcalloc(repulsion_count(wants), sizeof *all), *next = all;

    for (size_t i = 0; i < wants->need_count; i++) {
        const struct need *need = &wants->needs[i];

        *next++ = (struct repulsion){
            .node = steering_full_label(need->resource, wants->namespace, need->units),
            .uses = steering_uses_label(need->resource),
            .units = need->units,
        };
    }
    for (size_t i = 0; i < wants->build_count; i++) {
        const struct mapping_build *build = wants->builds[i].build;

        *next++ = (struct repulsion){
            .node = steering_draining_label(build->interface_id, build->file.id),
            .uses = steering_uses_function_label(build->afu_id),
            .units = 1,
        };
    }
    return all;
}

static void append_repulsion(struct place *list, const struct repulsion *repulsion)
{
    const char *uses = repulsion->uses.text;
    struct buffer *term = place_begin(list, NULL);

    operations_format(term,
                      "{\"labelSelector\":{\"matchExpressions\":[{\"key\":\"%s\","
                      "\"operator\":\"Exists\"}",
                      uses);
    if (repulsion->units > 1) {
        operations_format(term, ",{\"key\":\"%s\",\"operator\":\"NotIn\",\"values\":[\"1\"", uses);
        for (unsigned fewer = 2; fewer < repulsion->units; fewer++)
            operations_format(term, ",\"%u\"", fewer);
        APPEND_LITERAL(term, "]}");
    }
    APPEND_LITERAL(term, "]},\"topologyKey\":");
    operations_append_string(term, repulsion->node.text);
    APPEND_LITERAL(term, "}");
    place_end(list);
}

static struct repulsion *find_repulsion(struct repulsion *wanted, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++) {
        if (text_equal(wanted[i].node.text, key))
            return &wanted[i];
    }
    return NULL;
}

/* The scheduler passes over a term on a node that lacks its topology key. */
static void patch_anti_affinity(struct place *of_pods, struct repulsion *wanted, size_t count,
                                struct pod_part own)
{
    struct place list = place_list(of_pods, POD_REQUIRED_TERMS, own.json);

    /* A pod may be a copy from another namespace, or have been given more devices since. */
    for (unsigned i = list.next; i-- > 0;) {
        const char *key = pod_text(pod_item(own, i), "topologyKey");

        if (!steering_is_node_label(key))
            continue;

        struct repulsion *present = find_repulsion(wanted, count, key);
        if (present)
            present->is_in_pod = true;
        else
            place_remove_item(&list, i);
    }
    for (size_t i = 0; i < count; i++) {
        if (!wanted[i].is_in_pod)
            append_repulsion(&list, &wanted[i]);
    }
}

/* Builds for different interfaces may share an AFU ID, and so a label. */
static bool repeats_label(const struct repulsion *first, const struct repulsion *repulsion)
{
    while (!text_equal(first->uses.text, repulsion->uses.text))
        first++;
    return first < repulsion;
}

static void patch_labels(struct place *place, const struct repulsion *wanted, size_t count,
                         struct pod_part labels)
{
    for (const struct repulsion *each = wanted; each < wanted + count; each++) {
        AUTO_BUFFER struct buffer units = { 0 };

        operations_format(&units, "%u", each->units);
        if (!repeats_label(wanted, each) &&
            !text_equal(pod_text(labels, each->uses.text), units.data))
            place_put_string(place, each->uses.text, units.data);
    }
}

static bool can_be(struct pod_part part, json_type type)
{
    return pod_is_absent(part) || json_typeof(part.json) == type;
}

void patch_affinity(struct place *of_spec, struct place *of_labels,
                    const struct resolution *resolution, struct pod_part pod, const char *namespace,
                    bool warm_placement)
{
    __attribute__((cleanup(wants_release))) struct wants wants = { .namespace = namespace };
    struct pod_part spec = pod_member(pod, "spec");
    struct pod_part affinity = pod_member(spec, "affinity");
    struct pod_part nodes = pod_member(affinity, NODE_AFFINITY);
    struct pod_part required = pod_member(nodes, POD_REQUIRED_TERMS);
    struct pod_part preferred = pod_member(nodes, POD_PREFERRED_TERMS);
    struct pod_part pods = pod_member(affinity, ANTI_AFFINITY);
    struct pod_part apart = pod_member(pods, POD_REQUIRED_TERMS);

    for (size_t i = 0; i < resolution->container_count; i++) {
        add_builds(&wants, &resolution->containers[i]);
        if (!resolution->as_claims)
            add_needs(&wants, &resolution->containers[i]);
    }
    if (wants.need_count + wants.build_count == 0)
        return;

    AUTO_FREE struct repulsion *repulsions = repulsions_of(&wants);
    patch_labels(of_labels, repulsions, repulsion_count(&wants),
                 pod_member(pod_member(pod, "metadata"), "labels"));

    /* No scheduler sees it. Kubelet would turn it away for its affinity, and not say why. */
    if (pod_text(spec, "nodeName")[0])
        return;
    /* A value of the wrong type is left as it is, for the API server to refuse. */
    if (!can_be(affinity, JSON_OBJECT) || !can_be(nodes, JSON_OBJECT) ||
        !can_be(required, JSON_OBJECT) || !can_be(preferred, JSON_ARRAY) ||
        !can_be(pods, JSON_OBJECT) || !can_be(apart, JSON_ARRAY))
        return;

    struct place of_affinity = place_object(of_spec, "affinity", affinity.json);
    struct place of_nodes = place_object(&of_affinity, NODE_AFFINITY, nodes.json);
    struct place of_pods = place_object(&of_affinity, ANTI_AFFINITY, pods.json);
    if (!patch_required(&of_nodes, &wants, required))
        operations_warn(of_spec->patch, resolution->containers[0].demand->name,
                        "the pod has too many required node affinity terms for kubefpga to add its "
                        "own, so it may be sent to a card that is reserved for another namespace");
    patch_preferred(&of_nodes, &wants, preferred, warm_placement);
    patch_anti_affinity(&of_pods, repulsions, repulsion_count(&wants), apart);
}
