/* Plays the API server, the controller, and kubelet with its pods. */
#include "world_parts.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resource.h>
#include <kubefpga/port/stored.h>

/* The API server and the controller. Objects are never changed in place. */

static void replace_object(struct world *world, int index, const char *part, json_t *value)
{
    json_t *object = json_copy(world->objects[index]);

    json_object_set_new(object, part, value);
    json_decref(world->objects[index]);
    world->objects[index] = object;
}

void make_object(struct world *world, int index)
{
    json_decref(world->objects[index]);
    world->objects[index] = json_pack("{s:{s:o}, s:{}}", "metadata", "uid",
                                      json_sprintf("%d", ++world->next_number), "spec");
    world->records[index].status_missing = true;
    note_losses(world);
}

/* As `kubefpga release` does. */
void release_card(struct world *world, int index)
{
    const json_t *object = world->objects[index];
    struct real_card *card = card_of(world, index);
    json_t *reserved_at = JSON_AT(object, "status", "reservedAt");

    for (int i = 0; i < WORLD_PORTS; i++) {
        const struct sim_pod *holder = live_tenant(world, i);

        if (holder && card_of(world, i) == card &&
            text_equal(claim_of(holder).owner.namespace,
                       JSON_TEXT_AT(object, "status", "reservedFor")))
            return;
    }
    if (!reserved_at)
        return;
    replace_object(world, index, "metadata",
                   json_pack("{s:O, s:{s:O}}", "uid", JSON_AT(object, "metadata", "uid"),
                             "annotations", ANNOTATION_RELEASE, reserved_at));
    card->may_pass |= card->memory == FPGA_MEMORY_UNCLEARABLE;
    world->counts->releases++;
}

void publish(struct world *world, int index)
{
    if (!world->cached[index] || !one_in(world, 4)) {
        json_decref(world->cached[index]);
        world->cached[index] = json_incref(world->objects[index]);
    }
    if (!world->table.publishable)
        return;

    const json_t *before = JSON_AT(world->cached[index], "status");
    AUTO(device_free) struct device *stored = device_from_json(world->cached[index]);
    tell(world, (struct port_event){ PORT_STORED, .id = port_ids[index], .stored = stored,
                                     .details = device_details_from_json(world->cached[index]) });
    if (world->cached[index] != world->objects[index])
        return;

    const struct port *port = port_find(&world->table, port_ids[index]);
    replace_object(world, index, "status", port_status(port, before, true, 0));
    world->records[index].status_missing = false;
    EXPECT(world,
           !stored->failure_blames_file ||
               JSON_AT(world->objects[index], "status", "failedBitstream"),
           "a build that was blamed has been forgotten");
}

static json_t *describe_answer(const struct device *device)
{
    return json_pack("{s:s, s:s, s:s, s:s}", "uid", device->claim.uid, "container",
                     device->claim.container, "claimedAt", device->claim.claimed_at, "reason",
                     "no");
}

/* An order stands until it has ended. Now and then one comes that nobody has asked for. */
static json_t *order_trial(struct world *world, int index, const struct device *device)
{
    const char *afu_id = device->rare->wants_trial.afu_id;

    if (device->rare->trial.id[0] && !trial_has_ended(device->rare->trial_report.state))
        return json_incref(JSON_AT(world->objects[index], "spec", "trial"));
    if (device->rare->trial.id[0] || device->rare->trial_report.id[0] || !device->pool.afu_id[0] ||
        !(afu_id[0] || one_in(world, 10)))
        return NULL;
    return json_pack("{s:o, s:s}", "id", json_sprintf("%ld", world->step), "afuId",
                     afu_id[0] ? afu_id : afu_ids[draw(world, WORLD_FUNCTIONS)]);
}

void control(struct world *world, int index)
{
    AUTO(device_free) struct device *device = device_from_json(world->objects[index]);
    const struct sim_pod *pod = find_pod(world, uid_of(device->claim.uid));
    json_t *spec = json_pack("{s:b, s:O*, s:{s:s}}", "cordoned", device->cordoned, "pool",
                             JSON_AT(world->objects[index], "spec", "pool"), "fence", "request",
                             device->move_requested_at);

    json_object_set_new(spec, "trial", order_trial(world, index, device));
    if (pod && device->node_mode != NODE_MODE_NONE) {
        bool allowed = pod->function == NOBODY || team_maps(pod->team, pod->function);

        json_object_set_new(spec, allowed ? "grant" : "refusal", describe_answer(device));
        if (allowed && pod->function != NOBODY)
            json_object_set_new(
                spec, "function",
                json_pack("{s:s, s:s}", "interfaceId", INTERFACE, "afuId", afu_ids[pod->function]));
    }
    replace_object(world, index, "spec", spec);
}

void set_pool(struct world *world, int index, int function)
{
    json_t *spec = json_copy(JSON_AT(world->objects[index], "spec"));

    json_object_del(spec, "pool");
    if (function != NOBODY)
        json_object_set_new(spec, "pool",
                            json_pack("{s:s, s:s}", "name", "pool", "afuId", afu_ids[function]));
    replace_object(world, index, "spec", spec);
}

void set_cordon(struct world *world, int index, bool cordoned)
{
    json_t *spec = json_copy(JSON_AT(world->objects[index], "spec"));

    json_object_set_new(spec, "cordoned", json_boolean(cordoned));
    replace_object(world, index, "spec", spec);
}

/* Kubelet, which keeps a device from two pods only under one name. */

static bool is_free_for_kubelet(const struct world *world, const struct port *port)
{
    for (const struct sim_pod *pod = world->pods; pod < world->pods + WORLD_PODS; pod++) {
        if (pod->live && text_equal(pod->resource, port->resource) &&
            pod_has_device(pod, port->seen.id))
            return false;
    }
    return !node_mode_traits(port->mode).by_claims && port_is_listed(&world->announced, port) &&
           port_is_usable(&world->announced, port);
}

static struct port_request request_of(const struct sim_pod *pod)
{
    return (struct port_request){ pod->resource, pod->ids, pod->id_count };
}

static void admit(struct world *world, struct sim_pod *slot)
{
    struct sim_pod pod = { .uid = ++world->next_number, .team = draw(world, 2), .live = true };
    struct resource_ids ids;

    PORTS_EACH (port, &world->announced) {
        if (pod.id_count == 2 || !is_free_for_kubelet(world, port) || one_in(world, 2) ||
            (pod.id_count > 0 &&
             (!text_equal(pod.resource, port->resource) || pod.mode != port->mode)))
            continue;
        TEXT_COPY(pod.resource, port->resource);
        pod.mode = port->mode;
        pod.ids[pod.id_count++] = port_ids[index_of(port->seen.id)];
    }

    const struct port_request request = request_of(&pod);
    struct port_effects told = { 0 };
    if (pod.id_count == 0 ||
        send_event(world, (struct port_event){ PORT_RESERVED, .request = &request }, &told,
                   &(struct error){ 0 }) < 0)
        return;
    if (world->saved_version < told.rests_on || !one_in(world, 3))
        save_state(world);

    pod.mode = port_find(&world->table, pod.ids[0])->mode;
    resource_parse(pod.resource, &ids);
    pod.function = ids.afu_id[0] ? function_of(ids.afu_id) : draw(world, WORLD_FUNCTIONS);
    if (pod.mode == NODE_MODE_REGIONDEVEL)
        pod.function = NOBODY;
    else if (!ids.afu_id[0] && one_in(world, 2))
        pod.function = 1; /* which both teams map */
    pod.unlisted = one_in(world, 5);
    PORTS_EACH (port, &world->table) {
        int index = index_of(port->seen.id);

        pod.has_port[index] = port_is_requested(&world->table, port, &request);
        EXPECT(world, !pod.has_port[index] || !live_holder(world, index),
               "two pods were given one port");
        EXPECT(world,
               !pod.has_port[index] || port_find(&world->announced, port->seen.id) == NULL ||
                   port_find(&world->announced, port->seen.id)->cordon != CORDON_IN_FORCE,
               "a pod was given a port of a cordoned card");
    }
    for (int i = 0; i < WORLD_PODS; i++)
        world->pods[i].checkpointed &= world->pods[i].live;
    pod.checkpointed = true;
    *slot = pod;
}

/* With no file, a port is given out as found, but only as far as there is no record against it. */
static void excuse_handover(struct world *world, const struct sim_pod *pod, int index)
{
    struct real_port *real = &world->ports[index];
    bool is_unrecorded = world->records[index].both_were_lost;

    /* A pod with the whole card may also get a port that a failed load has left empty. */
    if (pod->function == NOBODY && (is_unrecorded || real->disabled))
        real->last_team = pod->team;
    if (!world->saw_no_file[index])
        return;
    if (is_unrecorded)
        real->last_team = pod->team;
    if (world->records[index].state_was_lost)
        real->forged = false;
}

static void use_memory(struct world *world, const struct sim_pod *pod, struct real_card *card)
{
    if (card->memory == FPGA_MEMORY_NONE || pod->has_started)
        return;
    if (card->team != NOBODY && card->team != pod->team) {
        EXPECT(world, card->may_pass || card->forgotten,
               "a card's memory passed to another namespace");
        world->counts->cards_passed_on++;
    }
    card->team = pod->team;
    card->may_pass = false;
}

static void start_on_port(struct world *world, const struct sim_pod *pod, int index)
{
    struct real_port *real = &world->ports[index];

    use_memory(world, pod, card_of(world, index));
    if (pod->function != NOBODY) {
        bool may_be_own = card_of(world, index)->holder_can_load && pod->has_started;

        EXPECT(world, (real->function == pod->function || may_be_own) && !real->disabled,
               "a container started on a port that does not hold its function");
        EXPECT(world, team_maps(pod->team, pod->function),
               "a pod got a function that is not mapped");
        EXPECT(world, !real->forged, "a container started on a forged function");
    }
    /* With its state lost, the agent knows only the ports that kubelet names. */
    if (!world->records[index].state_was_lost || pod_has_device(pod, port_ids[index])) {
        EXPECT(world, real->last_team == NOBODY || real->last_team == pod->team,
               "a port passed to another namespace without a load");
        EXPECT(world, real->open_for == 0 || real->open_for == pod->uid,
               "a container started beside another pod's process");
    } else {
        world->records[index].both_were_lost = true;
    }
    real->last_team = pod->team;
    if (pod->function == NOBODY && one_in(world, 2)) {
        real->function = draw(world, WORLD_FUNCTIONS);
        real->forged = true;
    }
    if (!one_in(world, 3))
        real->open_for = pod->uid;
}

static void close_ports(struct world *world, int uid)
{
    for (int i = 0; i < WORLD_PORTS; i++) {
        if (world->ports[i].open_for == uid)
            world->ports[i].open_for = 0;
    }
}

/* One step of PreStartContainer or NodePrepareResources, which goes on after its pod has ended. */
static void advance_call(struct world *world, struct sim_pod *pod)
{
    const struct port_request request = request_of(pod);
    const struct claim claim = claim_of(pod);
    struct port_event event = { PORT_CLAIMED, .since = pod->since, .request = &request,
                                .claim = &claim };
    struct error err = { 0 };
    struct port_effects told = { 0 };

    switch (pod->call) {
    case CALL_NONE:
        pod->since = world->table.version;
        pod->call = world->announced.surveyed ? CALL_BEGUN : CALL_NONE;
        break;
    case CALL_BEGUN:
        pod->call = tell(world, event) == 0 ? CALL_CLAIMED : CALL_NONE;
        break;
    case CALL_CLAIMED:
        event.kind = PORT_ADVANCED;
        if (send_event(world, event, &told, &err) < 0 && one_in(world, 12))
            pod->call = CALL_NONE;
        if (told.may_start && pod->claim)
            give_claimed_ports(world, pod);
        for (int i = 0; told.may_start && i < WORLD_PORTS; i++) {
            pod->call = CALL_SAVING;
            if (pod->has_port[i])
                excuse_handover(world, pod, i);
        }
        break;
    case CALL_SAVING:
        save_state(world);
        pod->call = CALL_NONE;
        pod->running = pod->live;
        world->counts->starts += pod->live;
        for (int i = 0; pod->live && i < WORLD_PORTS; i++) {
            if (pod->has_port[i])
                start_on_port(world, pod, i);
        }
        pod->has_started |= pod->live;
    }
}

void advance_pod(struct world *world, struct sim_pod *pod)
{
    if (pod->live && one_in(world, pod->running ? 3 : 25)) {
        /* The process of one that is deleted by force lingers. */
        pod->outstays = pod->claim && pod->running && one_in(world, 2);
        pod->live = pod->running = false;
        if (!one_in(world, 3))
            close_ports(world, pod->uid);
    } else if (pod->running && pod->claim && one_in(world, 4)) {
        pass_claim_on(world, pod);
    } else if (pod->running) {
        pod->running = !one_in(world, 3);
        if (!pod->running)
            close_ports(world, pod->uid);
    } else if (pod->live || pod->call != CALL_NONE) {
        advance_call(world, pod);
    } else if (pod->claim) {
        wind_up_claim(world, pod);
    } else if (one_in(world, world->pod_rarity) && !allocate_claim(world, pod)) {
        admit(world, pod);
    }
}
