/*
 * Kubelet checks a pod's required node affinity again when it restarts, and ends a running pod
 * that no longer fits. So no room label falls, and no node is barred, for a pod that runs there.
 * What changes as pods come and go is in the full and draining labels, which only the scheduler
 * reads.
 *
 * A node that is down keeps its labels: it gets no pod anyway, and a zone may fail at once.
 */
#include "label_plan.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/labels.h>

#include <openssl/sha.h>
#include <sys/param.h>

enum {
    NODE_HASH_BYTES = 16
};

/* None while a change of mode is under way, since a pod could then get a device of either. */
static enum node_mode common_mode(const struct fleet_node *node)
{
    enum node_mode mode = NODE_MODE_NONE;

    for (size_t i = 0; i < node->count; i++) {
        enum node_mode own = node->devices[i]->node_mode;

        if (own == NODE_MODE_NONE)
            continue;
        if (mode != NODE_MODE_NONE && own != mode)
            return NODE_MODE_NONE;
        mode = own;
    }
    return mode;
}

static bool is_warm(const struct device *device, const struct fleet_node *node,
                    const struct survey *survey)
{
    if (!node_mode_traits(device->node_mode).warm_labels || device->held ||
        !device_state_serves(device->reported_state) ||
        device_function_is_blank(device_function(device)))
        return false;

    /* No pod gets the build that a port holds while a new one is due. */
    struct wanted_file file =
        survey_find(survey, device->interface_id, device_function(device)).file;
    return !file.declared ||
           device_file(device_reporter(device, node->devices, node->count), &file) == FILE_PRESENT;
}

static void add_warm_labels(json_t *labels, const struct fleet_node *node,
                            const struct survey *survey)
{
    for (size_t i = 0; i < node->count; i++) {
        const struct device *device = node->devices[i];

        if (!is_warm(device, node, survey))
            continue;

        struct warm_label warm = warm_label(device->interface_id, device_function(device));
        json_object_set_new(labels, steering_warm_label(warm, device->reserved_for).text,
                            json_string("true"));
    }
}

/*
 * Makes each node a topology domain of its own. Its name may be too long for a label's value.
 * A pod's end does not always have the scheduler try waiting ones again, but a new value does.
 */
static json_t *domain_of(const char *node, unsigned idle)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char hex[2 * NODE_HASH_BYTES + 1];

    SHA256((const unsigned char *)node, strlen(node), digest);
    text_hex_encode(digest, NODE_HASH_BYTES, hex);
    return json_sprintf("%s-%u", hex, idle);
}

/* A pod that only waits for the port to be prepared does not. */
static bool runs_function(const struct device *device, const char *afu_id)
{
    if (!device->held || device->unprepared != REASON_NONE)
        return false;
    return text_equal(device_function(device), afu_id) ||
           (device->prepared && text_equal(device->function.afu_id, afu_id));
}

enum file_verdict {
    VERDICT_NONE,
    VERDICT_AVOIDED,
    VERDICT_DRAINING,
    VERDICT_BARRED,
};

static enum file_verdict judge_file(const struct fleet_node *node,
                                    const struct surveyed_file *surveyed)
{
    const struct wanted_file *file = &surveyed->file;
    enum file_state state = FILE_UNKNOWN;
    bool needs_no_file = false;
    bool has_pods = false;

    for (size_t i = 0; i < node->count; i++) {
        const struct device *device = node->devices[i];

        if (!text_equal(device->interface_id, file->interface_id)) {
            /* A pod that has one build of an FpgaFunction has terms for the others too. */
            has_pods |= device->held && device->function.bitstream[0];
            continue;
        }
        needs_no_file |= !file->declared && !device->bitstream.name[0] &&
                         text_equal(device_function(device), file->afu_id);
        has_pods |= runs_function(device, file->afu_id);
        /* A node's devices share one store, but one that has gone no longer reports on it. */
        if (state == FILE_UNKNOWN && device_state_loads(device->reported_state))
            state = device_file(device_reporter(device, node->devices, node->count), file);
    }
    /* Where no node has it, a pod may as well wait on one, whose agent then says why. */
    if (!surveyed->stored)
        return state == FILE_UNDELIVERED ? VERDICT_AVOIDED : VERDICT_NONE;
    if (state == FILE_UNKNOWN || state == FILE_PRESENT)
        return VERDICT_NONE;
    if (state == FILE_AWAITED || needs_no_file)
        return VERDICT_AVOIDED;
    return has_pods ? VERDICT_DRAINING : VERDICT_BARRED;
}

static void add_file_labels(json_t *labels, const struct fleet_node *node,
                            const struct survey *survey)
{
    for (size_t i = 0; i < survey->count; i++) {
        const struct wanted_file *file = &survey->items[i].file;
        const char *file_id = survey->items[i].key.id;
        enum file_verdict verdict = judge_file(node, &survey->items[i]);
        const char *value = verdict == VERDICT_BARRED ? STEERING_BARRED : STEERING_AVOIDED;

        if (verdict != VERDICT_NONE)
            json_object_set_new(labels, steering_nofile_label(file->interface_id, file_id).text,
                                json_string(value));
        if (verdict == VERDICT_DRAINING)
            json_object_set_new(labels, steering_draining_label(file->interface_id, file_id).text,
                                domain_of(node->name, 0));
    }
}

/* A unit under its resource name. */
struct offer {
    struct resource_name resource;
    const char *tenant; /* the only namespace that can have it now, or "" */
    bool counts;        /* a pod has it, or can get it */
    bool held;
    const char *pod; /* the UID of its holder; "" until one of the containers starts */
};

struct offers {
    struct offer *items;
    size_t count;
};

static struct offers offers_of(const struct fleet_node *node)
{
    AUTO_FREE struct unit *units = xcalloc(node->count, sizeof *units);
    struct offers offers = {
        .items = xcalloc(node->count, sizeof *offers.items),
        .count = units_of_node(node->devices, node->count, false, units),
    };

    for (size_t i = 0; i < offers.count; i++) {
        const struct device *port = units[i].port;
        const char *holder = units[i].held ? port->claim.namespace : "";
        /* Teams that have shared a card until now may still have pods on it. */
        bool runs = holder[0] && port->unprepared != REASON_CARD_RESERVED;

        offers.items[i] = (struct offer){
            .resource = node_mode_traits(port->node_mode).names_function
                            ? resource_af_name(port->interface_id, port->offered_function)
                            : resource_region_name(port->interface_id),
            .tenant = port->reserved_for[0] && !runs ? port->reserved_for : holder,
            .counts = units[i].held || device_state_serves(units[i].state),
            .held = units[i].held,
            .pod = units[i].held ? port->claim.uid : "",
        };
    }
    return offers;
}

/* The units of one resource, as one namespace sees them. */
struct room {
    unsigned total;
    unsigned idle;
    unsigned of_others;
    unsigned unclaimed; /* held by a pod that is not known yet */
    unsigned largest;   /* number that one known pod holds */
};

static unsigned units_of_pod(const struct offers *offers, const struct offer *one)
{
    unsigned units = 0;

    for (const struct offer *each = offers->items; each < offers->items + offers->count; each++)
        units +=
            text_equal(each->pod, one->pod) && text_equal(each->resource.text, one->resource.text);
    return units;
}

static struct room room_for(const struct offers *offers, const char *resource, const char *tenant)
{
    struct room room = { 0 };

    for (size_t i = 0; i < offers->count; i++) {
        const struct offer *offer = &offers->items[i];

        if (!text_equal(offer->resource.text, resource))
            continue;
        /* The Node's count may have another's card for seconds after it has been withdrawn. */
        if (offer->tenant[0] && !text_equal(offer->tenant, tenant)) {
            room.of_others++;
        } else if (offer->counts) {
            room.total++;
            room.idle += !offer->held;
            room.unclaimed += offer->held && !offer->pod[0];
            if (offer->pod[0])
                room.largest = MAX(room.largest, units_of_pod(offers, offer));
        }
    }
    return room;
}

static void add_room(json_t *labels, const char *node, const char *resource, const char *tenant,
                     struct room room)
{
    /* No less than a pod there needs, and no more, since a full label needs a pod of its size. */
    unsigned most = MAX(room.idle, room.largest) + room.unclaimed;

    /* Without others' cards among them, the scheduler's own count of free devices is right. */
    if (!tenant[0] || room.of_others == 0) {
        json_object_set_new(labels, steering_room_label(resource, tenant).text,
                            json_sprintf("%u", room.total));
        return;
    }
    json_object_set_new(labels, steering_room_label(resource, tenant).text,
                        json_sprintf("%u", most));
    /* One device is full with any pod, also with one that the scheduler has only just placed. */
    for (unsigned units = room.total == 1 ? 1 : room.idle + 1; units <= most; units++)
        json_object_set_new(labels, steering_full_label(resource, tenant, units).text,
                            domain_of(node, room.idle));
}

/* Every tenant gets a count of every resource, since a pod may ask for several. */
static void add_room_labels(json_t *labels, const struct fleet_node *node)
{
    bool has_reservation = false;

    for (size_t i = 0; i < node->count; i++)
        has_reservation |= node->devices[i]->reserved_for[0] != '\0';
    if (!has_reservation)
        return;

    struct offers offers = offers_of(node);
    for (size_t i = 0; i < offers.count; i++) {
        const char *resource = offers.items[i].resource.text;
        struct resource_ids ids;

        if (!resource_parse(resource, &ids))
            continue;
        add_room(labels, node->name, resource, "", room_for(&offers, resource, ""));
        for (size_t j = 0; j < offers.count; j++) {
            const char *tenant = offers.items[j].tenant;

            add_room(labels, node->name, resource, tenant, room_for(&offers, resource, tenant));
        }
    }
    free(offers.items);
}

json_t *label_plan(const struct fleet_node *node, const struct survey *survey, bool warm_placement)
{
    enum node_mode mode = common_mode(node);
    json_t *labels = json_object();

    if (mode != NODE_MODE_NONE)
        json_object_set_new(labels, LABEL_NODE_MODE, json_string(node_mode_name(mode)));
    if (warm_placement)
        add_warm_labels(labels, node, survey);
    add_file_labels(labels, node, survey);
    add_room_labels(labels, node);
    return labels;
}
