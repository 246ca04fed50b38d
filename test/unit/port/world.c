#include "world.h"

#include "deviceplugin/hold.h"
#include "fpga/driver.h"

#include <kubefpga/base/text.h>
#include <kubefpga/mapping/resource.h>
#include <kubefpga/port/stored.h>

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define INTERFACE "69528db6eb31577a8c3668f9faa081f6"

#define EXPECT(world, holds, rule)                                                                 \
    do {                                                                                           \
        if (!(holds))                                                                              \
            fail_msg("seed %" PRIu64 ", step %ld: %s", (world)->seed, (world)->step, rule);        \
    } while (0)

static const char *const port_ids[WORLD_PORTS] = { "a-0", "a-1", "b-0" };
static const char *const teams[] = { "red", "blue" };
static const char *const afu_ids[WORLD_FUNCTIONS] = {
    "11111111111111111111111111111111",
    "22222222222222222222222222222222",
    "33333333333333333333333333333333",
};

static int draw(struct world *world, int below)
{
    world->random = world->random * 6364136223846793005U + 1442695040888963407U;
    return (int)((world->random >> 33) % (uint64_t)below);
}

static bool one_in(struct world *world, int times)
{
    return draw(world, times) == 0;
}

static bool team_maps(int team, int function)
{
    return function != (team == 0 ? 2 : 0);
}

static int function_of(const char *afu_id)
{
    return afu_id[0] ? afu_id[0] - '1' : NOBODY;
}

static int index_of(const char *id)
{
    return id[0] == 'b' ? 2 : id[2] - '0';
}

static int uid_of(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static struct sim_pod *find_pod(struct world *world, int uid)
{
    for (int i = 0; i < WORLD_PODS; i++) {
        if (uid != 0 && world->pods[i].uid == uid)
            return &world->pods[i];
    }
    return NULL;
}

static struct sim_pod *live_holder(struct world *world, int index)
{
    for (int i = 0; i < WORLD_PODS; i++) {
        if (world->pods[i].live && world->pods[i].has_port[index])
            return &world->pods[i];
    }
    return NULL;
}

/* The agent's broker. */

static void check_names(struct world *world, const struct port_table *before)
{
    PORTS_EACH (was, before) {
        const struct port *is = port_find(&world->table, was->seen.id);
        int index = index_of(was->seen.id);
        const struct sim_pod *holder = live_holder(world, index);

        if (!was->resource[0] || (text_equal(was->resource, is->resource) && was->mode == is->mode))
            continue;
        /* A guess at the mode may be put right, or taken back. */
        if ((is->holder != HOLDER_FREE || is->mode == NODE_MODE_NONE) &&
            text_equal(was->resource, is->resource))
            continue;
        world->counts->renames++;
        EXPECT(world, !holder || text_equal(holder->resource, is->resource),
               "a port that a pod holds was given another name");
        EXPECT(world, holder || !is->present || world->ports[index].open_for == 0,
               "a port that a process has open was given another name");
    }
}

static int send(struct world *world, struct port_event event, struct port_effects *told,
                struct error *err)
{
    AUTO_PORT_TABLE struct port_table before = port_table_copy(&world->table);
    struct port_effects effects = { 0 };

    event.now_ms = world->now_ms;
    event.wall_us = world->now_ms * 1000;
    if (port_step(&world->table, &event, &effects, err) < 0) {
        world->counts->refused_events++;
        EXPECT(world,
               effects.count == 0 && before.count == world->table.count &&
                   (before.count == 0 || memcmp(before.ports, world->table.ports,
                                                before.count * sizeof(struct port)) == 0),
               "a refused event changed something");
        return -1;
    }
    check_names(world, &before);
    for (size_t i = 0; i < effects.count; i++) {
        const struct port *port = &effects.items[i].port;
        struct sim_job *job = &world->jobs[index_of(port->seen.id)];
        int function = function_of(job_function(port)->afu_id);

        if (effects.items[i].kind != EFFECT_RUN_JOB)
            continue;
        EXPECT(world, !job->runs, "a port got a second job");
        *job = (struct sim_job){ .runs = true, .port = *port };
        job->found.governed = function != NOBODY && world->store[function].declared;
    }
    free(effects.items);
    if (told)
        *told = effects;
    return 0;
}

static int tell(struct world *world, struct port_event event)
{
    return send(world, event, NULL, &(struct error){ 0 });
}

static void save(struct world *world)
{
    json_decref(world->disk);
    world->disk = port_table_to_json(&world->table);
    world->saved_version = world->table.version;
}

static void announce(struct world *world)
{
    if (!world->table.surveyed)
        return;
    port_table_release(&world->announced);
    world->announced = port_table_copy(&world->table);
}

static void tell_mode(struct world *world)
{
    tell(world, (struct port_event){ PORT_MODE_SET, .mode = world->mode });
}

static void forget_agent(struct world *world)
{
    port_table_release(&world->table);
    port_table_release(&world->announced);
    world->table = (struct port_table){ "node", .reload_between_namespaces = true };
    world->announced = (struct port_table){ 0 };
    world->saved_version = 0;
    world->survey.phase = 0;
    for (int i = 0; i < WORLD_PORTS; i++) {
        json_decref(STEAL(world->cached[i]));
        world->jobs[i].runs = false;
    }
    for (int i = 0; i < WORLD_PODS; i++)
        world->pods[i].call = CALL_NONE;
}

static void crash(struct world *world)
{
    world->counts->crashes++;
    if (one_in(world, 3)) {
        world->counts->losses++;
        json_decref(STEAL(world->disk));
        for (int i = 0; i < WORLD_PORTS; i++)
            world->ports[i].forgotten = true;
    }
    forget_agent(world);
    port_table_restore(&world->table, world->disk);
}

/* Surveys, in which each look comes some steps before its report. */

static void look_at_cards(struct world *world)
{
    struct fpga_scan *scan = &world->survey.scan;

    *scan = (struct fpga_scan){ .ports = world->survey.ports };
    for (int i = 0; i < WORLD_PORTS; i++) {
        const struct real_port *real = &world->ports[i];
        struct fpga_port port = { .interface_id = INTERFACE, .driver = &emulated_driver };

        port.busy = real->disabled;
        port.healthy = !real->disabled;
        port.card.id[0] = port_ids[i][0];
        TEXT_COPY(port.id, port_ids[i]);
        TEXT_COPY(port.name, port_ids[i]);
        TEXT_COPY(port.afu_id, real->disabled ? "" : afu_ids[real->function]);
        if (real->present)
            scan->ports[scan->port_count++] = port;
    }
}

static bool pod_has_device(const struct sim_pod *pod, const char *id)
{
    return text_equal(pod->ids[0], id) || (pod->id_count > 1 && text_equal(pod->ids[1], id));
}

static enum pod_state state_of(struct world *world, int uid, bool api_answers)
{
    const struct sim_pod *pod = find_pod(world, uid);

    if (!api_answers || uid == 0)
        return POD_UNKNOWN;
    return pod && pod->live ? POD_LIVE : POD_ENDED;
}

static struct claim claim_of(const struct sim_pod *pod)
{
    struct claim claim = { .container = "main" };

    TEXT_COPY(claim.owner.namespace, teams[pod->team]);
    snprintf(claim.owner.pod, sizeof claim.owner.pod, "pod-%d", pod->uid);
    snprintf(claim.owner.uid, sizeof claim.owner.uid, "%d", pod->uid);
    snprintf(claim.devices, sizeof claim.devices, "%s%s%s", pod->ids[0],
             pod->id_count > 1 ? "," : "", pod->id_count > 1 ? pod->ids[1] : "");
    return claim;
}

/* As when a held port has vanished, and the agent has lost its state. */
static bool has_unknown_device(const struct world *world)
{
    for (const struct sim_pod *pod = world->pods; pod < world->pods + WORLD_PODS; pod++) {
        for (size_t i = 0; pod->live && i < pod->id_count; i++) {
            if (!port_find(&world->table, pod->ids[i]))
                return true;
        }
    }
    return false;
}

static void look_at_holders(struct world *world, bool faults)
{
    const struct port_table *table = &world->table;
    bool list_answers = !faults || !one_in(world, 10);
    bool checkpoint_opens = list_answers || !one_in(world, 2);
    bool api_answers = !faults || !one_in(world, 10);

    for (size_t i = 0; i < table->count; i++) {
        const struct port *port = &table->ports[i];
        const char *id = port_representative(table, port)->seen.id;
        struct hold_evidence evidence = {
            .now_ms = world->now_ms,
            .list_answered = list_answers,
            .owner_state = state_of(world, uid_of(port->owner.uid), api_answers),
        };
        struct kubelet_assignment assignment;
        struct claim claim;

        for (struct sim_pod *pod = world->pods; pod < world->pods + WORLD_PODS; pod++) {
            if (!pod->checkpointed || !pod_has_device(pod, id))
                continue;
            claim = claim_of(pod);
            TEXT_COPY(world->survey.resources[i], pod->resource);
            assignment =
                (struct kubelet_assignment){ world->survey.resources[i],
                                             .namespace = claim.owner.namespace,
                                             .pod = claim.owner.pod, .pod_uid = claim.owner.uid };
            evidence.listed = list_answers && pod->live && !pod->unlisted ? &assignment : NULL;
            evidence.checkpointed = checkpoint_opens ? &assignment : NULL;
            evidence.checkpointed_state = state_of(world, pod->uid, api_answers);
        }

        const struct hold before = { port->holder != HOLDER_FREE, port->owner, port->reserved_ms };
        world->survey.reports[i] = (struct holder_report){
            .id = port_ids[index_of(port->seen.id)],
            .hold = hold_update(before, &evidence),
            .resource = hold_resource(&evidence, port->resource),
        };
        if (has_unknown_device(world) || (port->offer == OFFER_WITHHELD && !list_answers))
            TEXT_COPY(world->survey.reports[i].withheld_because, "it may be another plugin's");
    }
    world->survey.holders = (struct holder_survey){
        .reports = world->survey.reports,
        .count = table->count,
        .complete = checkpoint_opens,
        .pods_arriving = faults && one_in(world, 4),
    };
}

static void advance_survey(struct world *world, bool faults)
{
    struct port_event event = { .since = world->survey.since };

    world->survey.since = world->table.version;
    switch (world->survey.phase++ % 4) {
    case 0:
        look_at_cards(world);
        break;
    case 1:
        event.kind = PORT_SCANNED;
        event.scan = &world->survey.scan;
        tell(world, event);
        break;
    case 2:
        look_at_holders(world, faults);
        break;
    default:
        event.kind = PORT_SURVEYED;
        event.survey = &world->survey.holders;
        tell(world, event);
    }
}

/* The API server and the controller. Objects are never changed in place. */

static void replace_object(struct world *world, int index, const char *part, json_t *value)
{
    json_t *object = json_copy(world->objects[index]);

    json_object_set_new(object, part, value);
    json_decref(world->objects[index]);
    world->objects[index] = object;
}

static void make_object(struct world *world, int index)
{
    json_decref(world->objects[index]);
    world->objects[index] = json_pack("{s:{s:o}, s:{}}", "metadata", "uid",
                                      json_sprintf("%d", ++world->next_number), "spec");
}

static void publish(struct world *world, int index)
{
    if (!world->cached[index] || !one_in(world, 4)) {
        json_decref(world->cached[index]);
        world->cached[index] = json_incref(world->objects[index]);
    }
    if (!world->table.surveyed)
        return;

    const json_t *before = JSON_AT(world->cached[index], "status");
    AUTO(device_free) struct device *stored = device_from_json(world->cached[index]);
    tell(world, (struct port_event){ PORT_STORED, .id = port_ids[index], .stored = stored,
                                     .details = device_details_from_json(world->cached[index]) });
    if (world->cached[index] != world->objects[index])
        return;

    const struct port *port = port_find(&world->table, port_ids[index]);
    replace_object(world, index, "status", port_status(port, before, true, 0));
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

static void control(struct world *world, int index)
{
    AUTO(device_free) struct device *device = device_from_json(world->objects[index]);
    const struct sim_pod *pod = find_pod(world, uid_of(device->claim.uid));
    json_t *spec =
        json_pack("{s:O*, s:{s:s}}", "pool", JSON_AT(world->objects[index], "spec", "pool"),
                  "fence", "request", device->move_requested_at);

    if (pod && node_mode_traits(device->node_mode).awaits_grant) {
        bool allowed = pod->function == NOBODY || team_maps(pod->team, pod->function);

        json_object_set_new(spec, allowed ? "grant" : "refusal", describe_answer(device));
        if (allowed && pod->function != NOBODY)
            json_object_set_new(
                spec, "function",
                json_pack("{s:s, s:s}", "interfaceId", INTERFACE, "afuId", afu_ids[pod->function]));
    }
    replace_object(world, index, "spec", spec);
}

static void set_pool(struct world *world, int index, int function)
{
    json_t *spec = json_copy(JSON_AT(world->objects[index], "spec"));

    json_object_del(spec, "pool");
    if (function != NOBODY)
        json_object_set_new(spec, "pool",
                            json_pack("{s:s, s:s, s:b}", "name", "pool", "afuId", afu_ids[function],
                                      "trial", true));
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
    return port_is_listed(&world->announced, port) && port_is_usable(&world->announced, port);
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
    if (pod.id_count == 0 || send(world, (struct port_event){ PORT_RESERVED, .request = &request },
                                  &told, &(struct error){ 0 }) < 0)
        return;
    if (world->saved_version < told.rests_on || !one_in(world, 3))
        save(world);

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
    }
    for (int i = 0; i < WORLD_PODS; i++)
        world->pods[i].checkpointed &= world->pods[i].live;
    pod.checkpointed = true;
    *slot = pod;
}

/* Mode af reloads nothing, and a port with neither a record nor a file is given out as found. */
static void excuse_handover(struct world *world, const struct sim_pod *pod, int index)
{
    struct real_port *real = &world->ports[index];
    bool as_found = real->forgotten && world->saw_no_file[index];

    if (pod->mode == NODE_MODE_AF || (pod->mode == NODE_MODE_REGION && as_found)) {
        real->last_team = pod->team;
        real->forged &= !real->forgotten;
    }
}

static void start_on_port(struct world *world, const struct sim_pod *pod, int index)
{
    struct real_port *real = &world->ports[index];

    if (pod->mode != NODE_MODE_REGIONDEVEL)
        EXPECT(world, real->function == pod->function && !real->disabled,
               "a container started on a port that does not hold its function");
    if (pod->mode == NODE_MODE_REGION) {
        EXPECT(world, team_maps(pod->team, pod->function),
               "a pod got a function that is not mapped");
        EXPECT(world, !real->forged, "a container started on a forged function");
        EXPECT(world, real->last_team == NOBODY || real->last_team == pod->team,
               "a port passed to another namespace without a load");
    }
    /* With its state lost, the agent knows only the ports that kubelet names. */
    if (!real->forgotten || pod_has_device(pod, port_ids[index]))
        EXPECT(world, real->open_for == 0 || real->open_for == pod->uid,
               "a container started beside another pod's process");
    real->last_team = pod->team;
    if (pod->mode == NODE_MODE_REGIONDEVEL && one_in(world, 2)) {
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

/* One step of PreStartContainer, which goes on after its pod has ended. */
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
        if (send(world, event, &told, &err) < 0 && one_in(world, 12))
            pod->call = CALL_NONE;
        for (int i = 0; told.may_start && i < WORLD_PORTS; i++) {
            pod->call = CALL_SAVING;
            if (pod->has_port[i])
                excuse_handover(world, pod, i);
        }
        break;
    case CALL_SAVING:
        save(world);
        pod->call = CALL_NONE;
        pod->running = pod->live;
        world->counts->starts += pod->live;
        for (int i = 0; pod->live && i < WORLD_PORTS; i++) {
            if (pod->has_port[i])
                start_on_port(world, pod, i);
        }
    }
}

static void advance_pod(struct world *world, struct sim_pod *pod)
{
    if (pod->live && one_in(world, pod->running ? 3 : 25)) {
        /* The process of one that is deleted by force lingers. */
        pod->live = pod->running = false;
        if (!one_in(world, 3))
            close_ports(world, pod->uid);
    } else if (pod->running) {
        pod->running = !one_in(world, 3);
        if (!pod->running)
            close_ports(world, pod->uid);
    } else if (pod->live || pod->call != CALL_NONE) {
        advance_call(world, pod);
    } else if (one_in(world, world->pod_rarity)) {
        admit(world, pod);
    }
}

/* Jobs. */

static int ask_leave(struct world *world, int index, struct error *err)
{
    const struct sim_job *job = &world->jobs[index];
    const struct port_event event = { PORT_LOAD_WANTED, .id = port_ids[index],
                                      .findings = &job->found };
    const struct sim_pod *holder = live_holder(world, index);
    const struct sim_pod *claimant = find_pod(world, uid_of(job->port.claim.owner.uid));
    int function = function_of(job->found.file.afu_id);

    if (send(world, event, NULL, err) < 0)
        return -1;
    save(world);
    EXPECT(world, !holder || holder == claimant, "a load began on a port that another pod holds");
    EXPECT(world,
           !claimant || (claimant->function == function && team_maps(claimant->team, function)),
           "a load began of a function that its pod may not have");
    return 0;
}

static int load(struct world *world, int index, struct error *err)
{
    struct sim_job *job = &world->jobs[index];
    struct real_port *real = &world->ports[index];
    const struct sim_pod *holder = live_holder(world, index);

    EXPECT(world, real->open_for == 0 && !(holder && holder->running), "a port in use was loaded");
    if (job->file.state == FILE_DAMAGED || one_in(world, 20)) {
        job->found.load_failure = job->file.state == FILE_DAMAGED ? FPGA_LOAD_FILE_FAULT
                                  : one_in(world, 2)              ? FPGA_LOAD_CARD_FAULT
                                                                  : FPGA_LOAD_REFUSED;
        real->disabled = job->found.load_failure != FPGA_LOAD_REFUSED;
        return error_set_code(err, REASON_LOAD_FAILED, "failed");
    }
    world->counts->loads++;
    world->counts->pool_loads += job->port.job.for_pool;
    real->function = function_of(job->found.file.afu_id);
    real->forged = real->forgotten = false;
    real->last_team = NOBODY;
    return 0;
}

static int use_store(struct world *world, struct sim_job *job, enum job_task task,
                     struct error *err)
{
    const char *afu_id = job_function(&job->port)->afu_id;
    const struct stored_file *file = &world->store[function_of(afu_id)];
    struct contents *found = &job->found.file;

    if (task == TASK_AWAIT_FILE)
        return file->declared && !file->delivered
                   ? error_set_code(err, REASON_BITSTREAM_AWAITED, "wait")
                   : 0;
    job->found.has_file |= file->state != FILE_ABSENT;
    if (file->state == FILE_ABSENT || (task == TASK_READ_FILE && file->state == FILE_UNREADABLE))
        return error_set_code(err, REASON_BITSTREAM_MISSING, "no usable file");
    snprintf(found->file_identity, sizeof found->file_identity, "%d", file->build);
    if (task == TASK_READ_FILE) {
        job->file = *file;
        TEXT_COPY(found->afu_id, afu_id);
        TEXT_COPY(found->build.store_id, afu_id);
        snprintf(found->build.payload_sha256, sizeof found->build.payload_sha256, "%d",
                 file->build);
    }
    return 0;
}

static int perform(struct world *world, int index, enum job_task task, struct error *err)
{
    struct sim_job *job = &world->jobs[index];
    struct real_port *real = &world->ports[index];

    switch (task) {
    case TASK_OPEN:
        if (real->open_for != 0)
            return error_set_code(err, REASON_PORT_IN_USE, "in use");
        return real->present ? 0 : error_set_code(err, REASON_UNHEALTHY, "gone");
    case TASK_IDENTIFY:
    case TASK_CHECK_FIT:
        TEXT_COPY(job->found.afu_id, afu_ids[real->function]);
        return real->present && !real->disabled ? 0
                                                : error_set_code(err, REASON_UNHEALTHY, "silent");
    case TASK_ASK_LEAVE:
        return ask_leave(world, index, err);
    case TASK_LOAD:
        return load(world, index, err);
    default:
        return use_store(world, job, task, err);
    }
}

static void advance_job(struct world *world, int index)
{
    struct sim_job *job = &world->jobs[index];
    struct error err = { 0 };

    if (!job->runs)
        return;

    enum job_task task = job_next_task(&job->port, &job->found);
    if (task != TASK_END) {
        if (perform(world, index, task, &err) < 0)
            job_note_failure(&job->found, task, &err);
        return;
    }

    const struct findings found = job->found;
    job->runs = false;
    world->saw_no_file[index] = found.done[TASK_FIND_FILE] && !found.has_file;
    tell(world, (struct port_event){ PORT_JOB_ENDED, .id = port_ids[index], .findings = &found });
}

/* People and faults. */

/* Nothing can guard against a card that changes between its last check and a container's start. */
static void disturb_card(struct world *world, int index)
{
    struct real_port *real = &world->ports[index];
    const struct sim_pod *holder = live_holder(world, index);

    if (world->jobs[index].runs || (holder && holder->call != CALL_NONE))
        return;
    if (real->present && !real->disabled && one_in(world, 4)) {
        real->present = false;
        return;
    }
    /* It comes back, is reset, or is loaded by hand. */
    *real = (struct real_port){ .present = true,
                                .function = draw(world, WORLD_FUNCTIONS),
                                .last_team = NOBODY,
                                .forgotten = real->forgotten,
                                .open_for = real->open_for };
}

static void disturb(struct world *world, int index)
{
    struct stored_file *file = &world->store[draw(world, WORLD_FUNCTIONS)];

    switch (draw(world, 10)) {
    case 0:
        if (one_in(world, 2))
            crash(world);
        break;
    case 1:
        if (one_in(world, 3))
            world->mode = one_in(world, 2) ? NODE_MODE_REGION : NODE_MODE_AF + draw(world, 3);
        break;
    case 2:
        *file = (struct stored_file){ one_in(world, 2) ? FILE_SOUND : draw(world, 4),
                                      ++world->next_number, .declared = one_in(world, 4) };
        break;
    case 3:
        set_pool(world, index, draw(world, 2) ? NOBODY : draw(world, WORLD_FUNCTIONS));
        break;
    case 4:
        if (one_in(world, 4))
            make_object(world, index);
        break;
    case 5:
        disturb_card(world, index);
        break;
    default:
        file->delivered = true;
        if (!world->ports[index].present || world->ports[index].disabled)
            disturb_card(world, index);
        if (!live_holder(world, index) ||
            live_holder(world, index)->uid != world->ports[index].open_for)
            world->ports[index].open_for = 0;
    }
}

void world_step(struct world *world)
{
    int index = draw(world, WORLD_PORTS);
    int choice = draw(world, 100);

    world->step++;
    world->now_ms += 1 + draw(world, 400);
    if (world->jobs[index].runs && !one_in(world, 4))
        advance_job(world, index);
    else if (choice < 35)
        advance_pod(world, &world->pods[draw(world, WORLD_PODS)]);
    else if (choice < 52)
        advance_survey(world, true);
    else if (choice < 77)
        publish(world, index);
    else if (choice < 87)
        control(world, index);
    else if (choice < 91)
        announce(world);
    else if (choice < 92)
        save(world);
    else if (choice < 94)
        tell_mode(world);
    else
        disturb(world, index);
}

void world_begin(struct world *world, uint64_t seed, struct world_counts *counts)
{
    *world = (struct world){ .seed = seed, .random = seed, .now_ms = 1, .counts = counts };
    world->mode = NODE_MODE_AF + draw(world, 3);
    world->pod_rarity = 1 << draw(world, 6);
    for (int i = 0; i < WORLD_PORTS; i++) {
        world->ports[i] = (struct real_port){ .present = true, .last_team = NOBODY };
        make_object(world, i);
    }
    for (int i = 0; i < WORLD_FUNCTIONS; i++)
        world->store[i] = (struct stored_file){ FILE_SOUND, .build = ++world->next_number };
    forget_agent(world);
}

static void run_round(struct world *world)
{
    world->now_ms += 5000;
    for (int i = 0; i < 4; i++)
        advance_survey(world, false);
    for (int i = 0; i < WORLD_PORTS; i++) {
        while (world->jobs[i].runs)
            advance_job(world, i);
        world->ports[i] =
            (struct real_port){ .present = true, .function = world->ports[i].function };
        json_decref(STEAL(world->cached[i]));
        publish(world, i);
        control(world, i);
    }
}

void world_end(struct world *world)
{
    memset(world->pods, 0, sizeof world->pods);
    tell_mode(world);
    for (int i = 0; i < WORLD_PORTS; i++)
        set_pool(world, i, NOBODY);
    for (int round = 0; round < 25; round++)
        run_round(world);

    EXPECT(world, world->table.count == WORLD_PORTS, "a port was lost");
    PORTS_EACH (port, &world->table) {
        EXPECT(world, port->holder == HOLDER_FREE && port->job.state == JOB_NONE,
               "a port stays taken");
        EXPECT(world,
               port->mode == world->mode && port->resource[0] && port->offer == OFFER_STEADY &&
                   !port->move.request[0],
               "a port does not come to be offered in the node's mode");
    }
    forget_agent(world);
    json_decref(world->disk);
    for (int i = 0; i < WORLD_PORTS; i++)
        json_decref(world->objects[i]);
}
