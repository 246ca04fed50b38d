#include <kubefpga/mapping/resource_claim.h>

#include "operations.h"
#include "selector.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>
#include <kubefpga/mapping/claim_names.h>
#include <kubefpga/mapping/quota_catalog.h>

/* A digest of the requests as their author wrote them, by which a second apply is known. */
#define ASKED_ANNOTATION "kubefpga.io/asked"
#define CARD_ATTRIBUTE DRA_DRIVER "/" DRA_ATTRIBUTE_CARD

enum {
    MAX_ALTERNATIVES = 8,   /* Kubernetes' limit, which it checks only after admission */
    MAX_COPIED_SIZE = 4096, /* of a request that becomes alternatives, which each repeat it */
};

static const struct pick_field devices_fields[] = {
    { PICK_KEY("requests"), .type = PICK_ANY },
    { PICK_KEY("constraints"), .type = PICK_ANY },
    { PICK_KEY("results"), .type = PICK_ANY },
    { 0 },
};

/* Of the spec, and of the allocation. */
static const struct pick_field part_fields[] = {
    { PICK_KEY("devices"), .type = PICK_OBJECT, .fields = devices_fields },
    { 0 },
};

static const struct pick_field status_fields[] = {
    { PICK_KEY("allocation"), .type = PICK_OBJECT, .fields = part_fields },
    { 0 },
};

static const struct pick_field annotation_fields[] = {
    { PICK_KEY(ASKED_ANNOTATION) },
    { PICK_KEY(CLAIM_REVISION_ANNOTATION) },
    { 0 },
};

static const struct pick_field metadata_fields[] = {
    { PICK_KEY("annotations"), .type = PICK_OBJECT, .fields = annotation_fields },
    { 0 },
};

const struct pick_field claim_admission_fields[] = {
    { PICK_KEY("metadata"), .type = PICK_OBJECT, .fields = metadata_fields },
    { PICK_KEY("spec"), .type = PICK_OBJECT, .fields = part_fields },
    { PICK_KEY("status"), .type = PICK_OBJECT, .fields = status_fields },
    { 0 },
};

static json_t *requests_of(const json_t *claim)
{
    return JSON_AT(claim, "spec", "devices", "requests");
}

static json_t *results_of(const json_t *claim)
{
    return JSON_AT(claim, "status", "allocation", "devices", "results");
}

/* A request asks for devices in one way, `exactly`, or else in one of those in `firstAvailable`. */
static size_t way_count(const json_t *request)
{
    return 1 + json_array_size(JSON_AT(request, "firstAvailable"));
}

/* NULL for the first where the request has alternatives. */
static json_t *way_at(const json_t *request, size_t index)
{
    return index == 0 ? JSON_AT(request, "exactly")
                      : json_array_get(JSON_AT(request, "firstAvailable"), index - 1);
}

struct way_name {
    char text[128];
};

/* As a result or a constraint names it. */
static struct way_name way_name(const json_t *request, size_t index)
{
    struct way_name name;

    text_copy(name.text, sizeof name.text / 2, JSON_TEXT_AT(request, "name"));
    if (index > 0)
        text_copy(stpcpy(strchr(name.text, '\0'), "/"), sizeof name.text / 2,
                  JSON_TEXT_AT(way_at(request, index), "name"));
    return name;
}

/* "" unless it names one of our classes. */
static struct object_name mapping_of(const json_t *way)
{
    return claim_class_mapping(JSON_TEXT_AT(way, "deviceClassName"));
}

static const json_t *way_of_result(const json_t *claim, const json_t *result)
{
    const json_t *request;
    size_t i;

    json_array_foreach (requests_of(claim), i, request) {
        for (size_t j = 0; j < way_count(request); j++) {
            if (text_equal(way_name(request, j).text, JSON_TEXT_AT(result, "request")))
                return way_at(request, j);
        }
    }
    return NULL;
}

static bool is_port(const json_t *result)
{
    return text_equal(JSON_TEXT_AT(result, "driver"), DRA_DRIVER);
}

static bool is_too_large(const json_t *claim)
{
    const json_t *request;
    size_t i;

    json_array_foreach (requests_of(claim), i, request) {
        if (way_count(request) > 1 + MAX_ALTERNATIVES)
            return true;
    }
    return i > CLAIM_MAX_REQUESTS || json_array_size(results_of(claim)) > CLAIM_MAX_REQUESTS;
}

static void add_requested(struct pod_demand *demand, const json_t *claim)
{
    const json_t *request;
    size_t i;

    json_array_foreach (requests_of(claim), i, request) {
        for (size_t j = 0; j < way_count(request); j++) {
            struct object_name mapping = mapping_of(way_at(request, j));

            if (mapping.text[0])
                demand_add_request(demand, way_name(request, j).text, mapping.text);
        }
    }
}

static void add_allocated(struct pod_demand *demand, const json_t *claim)
{
    const json_t *result;
    size_t i;

    json_array_foreach (results_of(claim), i, result) {
        AUTO_FREE char *request = xstrndup(JSON_TEXT_AT(result, "request"), 127);
        struct object_name mapping = mapping_of(way_of_result(claim, result));

        if (is_port(result) && mapping.text[0])
            demand_add_request(demand, request, mapping.text);
        else if (is_port(result) && !demand->problem)
            demand->problem = xasprintf("request \"%s\" would get an FPGA through a class that "
                                        "names no mapping; use <mapping>." DRA_DRIVER,
                                        request);
    }
}

struct pod_demand *claim_demand_from_json(const json_t *claim, bool allocated)
{
    struct pod_demand *demand = demand_new_of_claim();

    if (is_too_large(claim))
        demand->problem = xasprintf("a claim can have at most %d requests, of %d alternatives each",
                                    CLAIM_MAX_REQUESTS, MAX_ALTERNATIVES);
    else if (allocated)
        add_allocated(demand, claim);
    else
        add_requested(demand, claim);
    return demand;
}

static struct claim_digest digest_of_text(const char *text)
{
    struct claim_digest digest = { "" };

    text_digest(text, (sizeof digest.text - 1) / 2, digest.text);
    return digest;
}

static struct claim_digest digest_of_requests(const json_t *claim)
{
    AUTO_BUFFER struct buffer text = { 0 };

    buffer_reserve(&text, USUAL_VALUE_SIZE);
    operations_append_json(&text, requests_of(claim));
    return digest_of_text(text.data);
}

/* Not of the selectors' text, on which two releases that run side by side could disagree. */
struct claim_digest claim_revision(const struct mapping *mapping)
{
    AUTO_BUFFER struct buffer text = { 0 };

    buffer_append_text(&text, mapping_mode_name(mapping->mode));
    for (size_t i = 0; i < mapping->build_count; i++) {
        const struct mapping_build *build = &mapping->builds[i];

        operations_format(&text, " %s %s", build->interface_id,
                          mapping->mode == MAPPING_MODE_AF ? build->afu_id : "");
    }
    return digest_of_text(text.data);
}

/* The work on one claim. */
struct narrowing {
    const struct catalog_view *view;
    const struct resolution *resolution;
    struct place *devices;
    struct place constraints;
    struct error *denial;
};

static void require_one_card(struct place *constraints, const char *way_name)
{
    json_auto_t *constraint = json_pack("{s:[o], s:s}", "requests", json_string_lossy(way_name),
                                        "matchAttribute", CARD_ATTRIBUTE);

    place_put(constraints, NULL, constraint);
}

/* The start of each alternative that a request becomes, up to our selector. */
static void open_choice(struct buffer *out, const json_t *way)
{
    static const char *const left_out[] = { "name", "selectors", "adminAccess" };
    const json_t *selectors = JSON_AT(way, "selectors");

    buffer_reserve(out, USUAL_VALUE_SIZE);
    operations_open_object(out, way, left_out, ARRAY_SIZE(left_out));
    APPEND_LITERAL(out, "\"selectors\":[");
    for (size_t i = 0; i < json_array_size(selectors); i++) {
        operations_append_json(out, json_array_get(selectors, i));
        APPEND_LITERAL(out, ",");
    }
}

/* False if the request is too large to repeat. */
static bool offer_choices(struct place *of_request, const json_t *way,
                          const struct mapping *mapping, const char *namespace)
{
    struct place choices = place_list(of_request, "firstAvailable", NULL);
    AUTO_BUFFER struct buffer opening = { 0 };

    open_choice(&opening, way);
    if (opening.length > MAX_COPIED_SIZE)
        return false;
    place_remove(of_request, "exactly");
    for (size_t i = 0; i < selector_choice_count(mapping); i++) {
        struct buffer *out = place_begin(&choices, NULL);

        buffer_append(out, opening.data, opening.length);
        selector_of_choice(out, mapping, namespace, i);
        operations_format(out, "],\"name\":\"%s\"}", selector_choice_name(mapping, i));
        place_end(&choices);
    }
    return true;
}

/* `index` is that of the way, within the request at `position`. */
static int narrow_way(struct narrowing *work, const json_t *request, unsigned position,
                      unsigned index)
{
    const json_t *way = way_at(request, index);
    const struct mapping *mapping =
        resolution_find_mapping(work->resolution, work->view, mapping_of(way).text);
    json_int_t count = json_integer_value(JSON_AT(way, "count")) ?: 1;
    bool takes_all = text_equal(JSON_TEXT_AT(way, "allocationMode"), "All");
    const struct way_name name = way_name(request, index);
    struct place of_request = place_item(work->devices, "requests", position);

    if (!mapping)
        return 0;
    if (json_is_true(JSON_AT(way, "adminAccess")))
        return error_set_code(work->denial, RESOLVE_BAD_POD,
                              "request \"%s\" has adminAccess, but no two pods can have one FPGA",
                              name.text);
    if (mapping->mode == MAPPING_MODE_REGIONDEVEL && takes_all)
        return error_set_code(work->denial, RESOLVE_BAD_POD,
                              "request \"%s\" is for one whole card, so it needs the number of the "
                              "card's ports as its count, and not allocationMode: All",
                              name.text);
    if (mapping->mode == MAPPING_MODE_REGIONDEVEL && count > 1)
        require_one_card(&work->constraints, name.text);

    /* An alternative is all or nothing, so it can prefer a loaded port only if it takes one. */
    bool can_choose =
        way_count(request) == 1 && count == 1 && !takes_all && selector_choice_count(mapping) > 0;
    if (can_choose && offer_choices(&of_request, way, mapping, work->view->namespace))
        return 0;

    /* Ours comes last, after the author's own. */
    struct place of_way = index == 0 ? place_object(&of_request, "exactly", way)
                                     : place_item(&of_request, "firstAvailable", index - 1);
    struct place selectors = place_list(&of_way, "selectors", JSON_AT(way, "selectors"));
    selector_of_all(place_begin(&selectors, NULL), mapping, work->view->namespace, count);
    place_end(&selectors);
    return 0;
}

static int narrow_requests(struct narrowing *work, const json_t *requests)
{
    for (unsigned i = 0; i < json_array_size(requests); i++) {
        const json_t *request = json_array_get(requests, i);

        for (unsigned j = 0; j < way_count(request); j++) {
            if (narrow_way(work, request, i, j) < 0)
                return -1;
        }
    }
    return 0;
}

static void patch_annotations(struct place *root, const json_t *claim, const char *asked,
                              const char *revision)
{
    const json_t *metadata = JSON_AT(claim, "metadata");
    struct place of_metadata = place_object(root, "metadata", metadata);
    struct place place =
        place_object(&of_metadata, "annotations", JSON_AT(metadata, "annotations"));

    place_put_string(&place, ASKED_ANNOTATION, asked);
    place_put_string(&place, CLAIM_REVISION_ANNOTATION, revision);
}

int patch_claim(const json_t *claim, const struct catalog_view *view,
                const struct patch_options *options, struct patch *out, struct error *denial)
{
    AUTO(pod_demand_free) struct pod_demand *demand = claim_demand_from_json(claim, false);
    AUTO_RESOLUTION struct resolution resolution = { 0 };

    if (resolve_pod(demand, view, &resolution, denial) < 0)
        return -1;
    if (resolution.container_count == 0)
        return 0;
    if (quota_catalog_admit(options, view, &resolution, out, denial) < 0)
        return -1;

    const json_t *spec = JSON_AT(claim, "spec"), *devices = JSON_AT(spec, "devices");
    struct place root = place_root(out);
    struct place of_spec = place_object(&root, "spec", spec);
    struct place of_devices = place_object(&of_spec, "devices", devices);
    struct narrowing work = {
        .view = view,
        .resolution = &resolution,
        .devices = &of_devices,
        .constraints = place_list(&of_devices, "constraints", JSON_AT(devices, "constraints")),
        .denial = denial,
    };
    if (narrow_requests(&work, JSON_AT(devices, "requests")) < 0)
        return -1;
    patch_annotations(&root, claim, digest_of_requests(claim).text,
                      claim_revision(resolution.containers[0].functions[0].mapping).text);
    return 0;
}

/* A claim's spec cannot change, so its last selector is still the one that admission gave it. */
int claim_check_allocation(const json_t *claim, const struct catalog_view *view,
                           struct error *denial)
{
    AUTO(pod_demand_free) struct pod_demand *demand = claim_demand_from_json(claim, true);
    AUTO_RESOLUTION struct resolution resolution = { 0 };
    const json_t *result;
    size_t i;

    if (resolve_pod(demand, view, &resolution, denial) < 0)
        return -1;
    json_array_foreach (results_of(claim), i, result) {
        if (!is_port(result))
            continue;

        const json_t *way = way_of_result(claim, result);
        const json_t *selectors = JSON_AT(way, "selectors");
        const struct mapping *mapping =
            resolution_find_mapping(&resolution, view, mapping_of(way).text);
        if (!selector_fits(json_array_get(selectors, json_array_size(selectors) - 1), mapping))
            return error_set_code(denial, RESOLVE_UNMAPPED,
                                  "request \"%.127s\" could get a card that %s \"%s\" has no build "
                                  "for, since the claim was made before that changed, or without "
                                  "kubefpga's webhook; make the claim again",
                                  JSON_TEXT_AT(result, "request"), mapping_kind_name(mapping->kind),
                                  mapping->name);
    }
    return 0;
}

static json_t *own_constraints(const json_t *claim)
{
    json_t *own = json_array();
    const json_t *constraint;
    size_t i;

    json_array_foreach (JSON_AT(claim, "spec", "devices", "constraints"), i, constraint) {
        if (!text_equal(JSON_TEXT_AT(constraint, "matchAttribute"), CARD_ATTRIBUTE))
            json_array_append_new(own, json_deep_copy(constraint));
    }
    return own;
}

static void restore_lists(struct place *root, const json_t *spec, const json_t *stored_spec)
{
    static const char *const keys[] = { "requests", "constraints" };
    struct place of_spec = place_object(root, "spec", spec);
    struct place of_devices = place_object(&of_spec, "devices", JSON_AT(spec, "devices"));

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        const json_t *stored = JSON_AT(stored_spec, "devices", keys[i]);

        if (json_array_size(stored) > 0 && !json_equal(stored, JSON_AT(spec, "devices", keys[i])))
            place_put(&of_devices, keys[i], stored);
    }
}

void claim_restore(const json_t *claim, const json_t *stored_claim, struct patch *out)
{
    const json_t *annotations = JSON_AT(stored_claim, "metadata", "annotations");
    json_auto_t *asked = own_constraints(claim);
    json_auto_t *stored = own_constraints(stored_claim);
    struct place root = place_root(out);

    if (!json_is_array(requests_of(claim)) || !json_equal(asked, stored) ||
        !text_equal(digest_of_requests(claim).text, JSON_TEXT_AT(annotations, ASKED_ANNOTATION)))
        return;
    restore_lists(&root, JSON_AT(claim, "spec"), JSON_AT(stored_claim, "spec"));
    patch_annotations(&root, claim, JSON_TEXT_AT(annotations, ASKED_ANNOTATION),
                      JSON_TEXT_AT(annotations, CLAIM_REVISION_ANNOTATION));
}
