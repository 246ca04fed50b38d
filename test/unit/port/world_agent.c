/* Plays the parts of the agent that do I/O: the broker, the surveys and the jobs. */
#include "world_parts.h"

#include "deviceplugin/hold.h"
#include "fpga/driver.h"

#include <kubefpga/base/text.h>
#include <kubefpga/port/stored.h>

#include <stdio.h>

/* The broker. */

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

static void check_cordons(struct world *world, const struct port_table *before)
{
    PORTS_EACH (was, before) {
        const struct port *is = port_find(&world->table, was->seen.id);

        world->counts->cordons += was->cordon != CORDON_IN_FORCE && is->cordon == CORDON_IN_FORCE;
        CARD_EACH (other, &world->table, is)
            EXPECT(world, other->cordon == is->cordon, "only a part of a card is cordoned");
        EXPECT(world,
               is->cordon == CORDON_NONE || !is->job.for_pool || is->job.state != JOB_LOADING ||
                   was->job.state == JOB_LOADING,
               "a cordoned card was loaded for a pool");
    }
}

/* A pod that has ended may have been disturbed unrecorded, and loses nothing by an alarm. */
static void check_alarm(struct world *world, const struct port *port)
{
    int index = index_of(port->seen.id);
    const struct real_port *real = &world->ports[index];
    const struct sim_pod *pod = find_pod(world, uid_of(port->claim.owner.uid));

    world->counts->harms++;
    /* The world does not know that a port which came back late went to the whole card's pod. */
    if (pod && pod->mode == NODE_MODE_REGIONDEVEL && !pod->has_port[index] &&
        port->watch.harm == HARM_LOADED_BY_HAND && real->hand_loads > 0)
        return;
    EXPECT(world,
           !pod || !pod->live || real->disturbed_under == pod->uid || real->disabled ||
               !real->present,
           "a false alarm was raised over a pod");
}

int send_event(struct world *world, struct port_event event, struct port_effects *told,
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
    check_cordons(world, &before);
    for (size_t i = 0; i < effects.count; i++) {
        const struct port *port = &effects.items[i].port;
        struct sim_job *job = &world->jobs[index_of(port->seen.id)];
        int function = function_of(job_function(port)->afu_id);

        world->counts->cards_given_up += effects.items[i].kind == EFFECT_RESET_GIVEN_UP;
        if (effects.items[i].kind == EFFECT_HOLDER_FAILED)
            check_alarm(world, port);
        if (effects.items[i].kind != EFFECT_RUN_JOB)
            continue;
        EXPECT(world, !job->runs, "a port got a second job");
        *job = (struct sim_job){ .runs = true, .port = *port };
        job->found.governed = function != NOBODY && world->store[function].declared;
        job->found.is_trial = port->job.has_trial && port->job.for_pool;
        job->found.is_proven = job->found.governed && world->store[function].state != FILE_DAMAGED;
    }
    free(effects.items);
    if (told)
        *told = effects;
    return 0;
}

int tell(struct world *world, struct port_event event)
{
    return send_event(world, event, NULL, &(struct error){ 0 });
}

void save_state(struct world *world)
{
    json_decref(world->disk);
    world->disk = port_table_to_json(&world->table);
    world->saved_version = world->table.version;
    PORTS_EACH (port, &world->table)
        world->records[index_of(port->seen.id)].state_missing &= !port->object_uid[0];
}

void announce(struct world *world)
{
    if (!world->table.surveyed)
        return;
    port_table_release(&world->announced);
    world->announced = port_table_copy(&world->table);
}

void tell_mode(struct world *world)
{
    tell(world, (struct port_event){ PORT_MODE_SET, .mode = world->mode });
}

void forget_agent(struct world *world)
{
    port_table_release(&world->table);
    port_table_release(&world->announced);
    world->table = (struct port_table){ "node", .reload_between_namespaces = true,
                                        .auto_reset = world->auto_reset };
    world->announced = (struct port_table){ 0 };
    world->saved_version = 0;
    world->survey.phase = 0;
    for (int i = 0; i < WORLD_PORTS; i++) {
        json_decref(STEAL(world->cached[i]));
        world->jobs[i].runs = false;
    }
    for (int i = 0; i < WORLD_PODS; i++)
        world->pods[i].call = CALL_NONE;
    forget_claims(world);
}

void crash(struct world *world)
{
    world->counts->crashes++;
    if (one_in(world, 3)) {
        world->counts->losses++;
        json_decref(STEAL(world->disk));
        for (int i = 0; i < WORLD_PORTS; i++)
            world->records[i].state_missing = true;
        for (int i = 0; i < WORLD_CARDS; i++)
            world->cards[i].resets = 0;
        note_losses(world);
    }
    forget_agent(world);
    port_table_restore(&world->table, world->disk);
}

/* Surveys, in which each look comes some steps before its report. */

static struct hand_load last_hand_load(const struct real_port *real)
{
    struct hand_load load = { .succeeded = true };

    if (real->hand_loads > 0)
        snprintf(load.stamp, sizeof load.stamp, "%d", real->hand_loads);
    return load;
}

static void look_at_cards(struct world *world)
{
    struct fpga_scan *scan = &world->survey.scan;

    *scan = (struct fpga_scan){ .ports = world->survey.ports };
    for (int i = 0; i < WORLD_PORTS; i++) {
        const struct real_port *real = &world->ports[i];
        struct fpga_port port = { .interface_id = INTERFACE, .driver = &emulated_driver };

        port.needs_reset = real->disabled;
        port.healthy = !real->disabled;
        port.card.id[0] = port_ids[i][0];
        port.memory = card_of(world, i)->memory;
        TEXT_COPY(port.id, port_ids[i]);
        TEXT_COPY(port.name, port_ids[i]);
        port.holder_can_load = card_of(world, i)->holder_can_load;
        port.hides_function = card_of(world, i)->hides_function;
        TEXT_COPY(port.afu_id,
                  real->disabled || port.hides_function ? "" : afu_ids[real->function]);
        world->survey.hand_loads[scan->port_count] = last_hand_load(real);
        if (real->present)
            scan->ports[scan->port_count++] = port;
    }
}

static enum pod_state state_of(struct world *world, int uid, bool api_answers)
{
    const struct sim_pod *pod = find_pod(world, uid);

    if (!api_answers || uid == 0)
        return POD_UNKNOWN;
    return pod && pod->live ? POD_LIVE : POD_ENDED;
}

/* As when a held port has vanished, and the agent has lost its state. */
static bool has_unknown_device(const struct world *world)
{
    for (const struct sim_pod *pod = world->pods; pod < world->pods + WORLD_PODS; pod++) {
        for (size_t i = 0; pod->live && !pod->claim && i < pod->id_count; i++) {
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
            assignment =
                (struct kubelet_assignment){ pod->resource, .namespace = claim.owner.namespace,
                                             .pod = claim.owner.pod, .pod_uid = claim.owner.uid };
            evidence.listed = list_answers && pod->live && !pod->unlisted ? &assignment : NULL;
            evidence.checkpointed = checkpoint_opens ? &assignment : NULL;
            evidence.checkpointed_state = state_of(world, pod->uid, api_answers);
        }

        const struct hold before = { port->holder != HOLDER_FREE, port->owner,
                                     .reserved_ms = port->reserved_ms };
        world->survey.reports[i] = (struct holder_report){
            .id = port_ids[index_of(port->seen.id)],
            .hold = hold_update(before, &evidence),
        };
        if (!node_mode_traits(port->mode).by_claims)
            TEXT_COPY(world->survey.reports[i].resource, hold_resource(&evidence, port->resource));
        if (has_unknown_device(world) || (port->offer == OFFER_WITHHELD && !list_answers))
            TEXT_COPY(world->survey.reports[i].withheld_because, "it may be another plugin's");
    }

    struct survey survey = { table, .reports = world->survey.reports,
                             .incomplete = !checkpoint_opens };
    look_at_claims(world, api_answers, &survey);
    world->survey.holders = (struct holder_survey){
        .reports = world->survey.reports,
        .count = table->count,
        .complete = !survey.incomplete,
        .is_provisional = survey.is_provisional,
        .pods_arriving = survey.pods_arriving || (faults && one_in(world, 4)),
    };
}

static void check_harm_is_seen(struct world *world, const struct port_event *event)
{
    for (size_t i = 0; i < event->scan->port_count; i++) {
        const struct fpga_port *seen = &event->scan->ports[i];
        const struct port *port = port_find(&world->table, seen->id);
        const struct sim_pod *pod = live_holder(world, index_of(seen->id));

        if (!pod || !pod->running || pod->function == NOBODY || !seen->afu_id[0] ||
            seen->holder_can_load || port->touched_in > event->since ||
            world->records[index_of(seen->id)].state_was_lost)
            continue;
        EXPECT(world, function_of(seen->afu_id) == pod->function || !port_intact(port).good,
               "a pod runs on another function, and the agent has seen that and says nothing");
    }
}

void advance_survey(struct world *world, bool faults)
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
        event.hand_loads = world->survey.hand_loads;
        tell(world, event);
        check_harm_is_seen(world, &event);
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

/* Jobs. */

static int ask_leave(struct world *world, int index, struct error *err)
{
    const struct sim_job *job = &world->jobs[index];
    const struct port_event event = { PORT_LOAD_WANTED, .id = port_ids[index],
                                      .findings = &job->found };
    const struct sim_pod *holder = live_holder(world, index);
    const struct sim_pod *claimant = find_pod(world, uid_of(job->port.claim.owner.uid));
    int function = function_of(job->found.file.afu_id);

    if (send_event(world, event, NULL, err) < 0)
        return -1;
    save_state(world);
    EXPECT(world, !job->port.job.for_pool || job->found.is_proven || job->found.is_trial,
           "an idle port was loaded with an unproven build, and had no order to try it");
    EXPECT(world, !holder || holder == claimant, "a load began on a port that another pod holds");
    EXPECT(world,
           !claimant || claimant->function == NOBODY ||
               (claimant->function == function && team_maps(claimant->team, function)),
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
    world->counts->trials += job->found.is_trial;
    world->counts->pool_loads += job->port.job.for_pool;
    real->function = function_of(job->found.file.afu_id);
    real->build = job->file.build;
    real->forged = false;
    real->last_team = NOBODY;
    world->records[index].state_was_lost = world->records[index].both_were_lost = false;
    return 0;
}

static int clear_memory(struct world *world, int index, struct error *err)
{
    struct real_card *card = card_of(world, index);

    for (int i = 0; i < WORLD_PORTS; i++) {
        const struct sim_pod *holder = live_holder(world, i);

        if (card_of(world, i) != card)
            continue;
        if (world->ports[i].open_for != 0)
            return error_set_code(err, REASON_PORT_IN_USE, "in use");
        EXPECT(world,
               i == index || !holder || !holder->has_started || card->forgotten ||
                   world->records[i].state_was_lost,
               "a card's memory was cleared under another port's pod");
    }
    if (one_in(world, 10))
        return error_set_code(err, REASON_MEMORY_NOT_CLEARED, "failed");
    card->team = NOBODY;
    world->counts->clearings++;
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
    job->file = *file;
    job->found.has_file |= file->state != FILE_ABSENT;
    if (file->state == FILE_ABSENT || (task == TASK_READ_FILE && file->state == FILE_UNREADABLE))
        return error_set_code(err, REASON_BITSTREAM_MISSING, "no usable file");
    snprintf(found->file_identity, sizeof found->file_identity, "%d", file->build);
    if (task == TASK_READ_FILE) {
        TEXT_COPY(found->afu_id, afu_id);
        TEXT_COPY(found->build.store_id, afu_id);
        snprintf(found->build.payload_sha256, sizeof found->build.payload_sha256, "%d",
                 file->build);
        TEXT_COPY(found->build.sha256, found->build.payload_sha256);
    }
    return 0;
}

static void identify(struct world *world, int index)
{
    struct sim_job *job = &world->jobs[index];
    const struct sim_pod *holder = live_holder(world, index);

    TEXT_COPY(job->found.afu_id, afu_ids[world->ports[index].function]);
    if (!job->port.seen.hides_function)
        return;
    if (!job->found.done[TASK_OPEN]) {
        TEXT_COPY(job->found.afu_id, job->port.seen.afu_id);
        return;
    }
    EXPECT(world, !holder || !holder->running, "a hidden function was read, and so reset, in use");
    job->found.read_hidden_function = true;
    world->counts->hidden_reads++;
}

static int perform(struct world *world, int index, enum job_task task, struct error *err)
{
    struct sim_job *job = &world->jobs[index];
    struct real_port *real = &world->ports[index];

    if (task == TASK_OPEN || task == TASK_IDENTIFY)
        job->found.hand_load = last_hand_load(real);
    switch (task) {
    case TASK_OPEN:
        if (real->open_for != 0)
            return error_set_code(err, REASON_PORT_IN_USE, "in use");
        return real->present ? 0 : error_set_code(err, REASON_UNHEALTHY, "gone");
    case TASK_IDENTIFY:
    case TASK_CHECK_FIT:
        if (!real->present || real->disabled)
            return error_set_code(err, REASON_UNHEALTHY, "silent");
        if (task == TASK_IDENTIFY)
            identify(world, index);
        return 0;
    case TASK_ASK_LEAVE:
        return ask_leave(world, index, err);
    case TASK_SET_CLOCKS:
        EXPECT(world, job->found.done[TASK_OPEN],
               "the clocks of a port were set without holding it");
        return one_in(world, 50) ? error_set_code(err, REASON_CLOCKS_UNFIT, "too fast") : 0;
    case TASK_LOAD:
        return load(world, index, err);
    case TASK_CLEAR_MEMORY:
        return clear_memory(world, index, err);
    default:
        return use_store(world, job, task, err);
    }
}

static void check_build(struct world *world, int index)
{
    const struct sim_job *job = &world->jobs[index];
    const struct sim_pod *pod = find_pod(world, uid_of(job->port.claim.owner.uid));
    int build = world->ports[index].build;

    if (!pod || !pod->live || pod->uid == uid_of(job->port.started_uid) ||
        pod->function == NOBODY ||
        port_find(&world->table, port_ids[index])->holder != HOLDER_PREPARED)
        return;
    EXPECT(world, job->found.done[TASK_FIND_FILE], "a new pod's file was not looked for");
    EXPECT(world,
           job->file.state == FILE_ABSENT || build == job->file.build || build == UNSEEN_BUILD,
           "a port was prepared with another build than the store's");
}

void advance_job(struct world *world, int index)
{
    struct sim_job *job = &world->jobs[index];
    struct error err = { 0 };

    if (!job->runs)
        return;
    if (job->port.job.state == JOB_RESETTING) {
        advance_reset(world, index);
        return;
    }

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
    if (!job->runs)
        check_build(world, index);
}
