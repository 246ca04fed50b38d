/* The run itself, in which people and faults take their turns beside the daemons. */
#include "world_parts.h"

#include <kubefpga/base/text.h>

#include <stdio.h>

const char *const port_ids[WORLD_PORTS] = { "a-0", "a-1", "b-0" };
const char *const afu_ids[WORLD_FUNCTIONS] = {
    "11111111111111111111111111111111",
    "22222222222222222222222222222222",
    "33333333333333333333333333333333",
};
static const char *const teams[] = { "red", "blue" };

int draw(struct world *world, int below)
{
    world->random = world->random * 6364136223846793005U + 1442695040888963407U;
    return (int)((world->random >> 33) % (uint64_t)below);
}

bool one_in(struct world *world, int times)
{
    return draw(world, times) == 0;
}

bool team_maps(int team, int function)
{
    return function != (team == 0 ? 2 : 0);
}

int function_of(const char *afu_id)
{
    return afu_id[0] ? afu_id[0] - '1' : NOBODY;
}

int index_of(const char *id)
{
    return id[0] == 'b' ? 2 : id[2] - '0';
}

struct real_card *card_of(struct world *world, int index)
{
    return &world->cards[port_ids[index][0] - 'a'];
}

void note_losses(struct world *world)
{
    for (int i = 0; i < WORLD_PORTS; i++) {
        struct port_records *records = &world->records[i];

        records->state_was_lost |= records->state_missing;
        if (records->state_missing && records->status_missing)
            records->both_were_lost = card_of(world, i)->may_pass = card_of(world, i)->forgotten =
                true;
    }
}

int uid_of(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

struct sim_pod *find_pod(struct world *world, int uid)
{
    for (int i = 0; i < WORLD_PODS; i++) {
        if (uid != 0 && world->pods[i].uid == uid)
            return &world->pods[i];
    }
    return NULL;
}

struct sim_pod *live_holder(struct world *world, int index)
{
    for (int i = 0; i < WORLD_PODS; i++) {
        if (world->pods[i].live && world->pods[i].has_port[index])
            return &world->pods[i];
    }
    return NULL;
}

/* Also one that has only been allocated it, as far as the agent goes by that. */
struct sim_pod *live_tenant(struct world *world, int index)
{
    return live_holder(world, index) ?: live_claimant(world, index);
}

bool pod_has_device(const struct sim_pod *pod, const char *id)
{
    return text_equal(pod->ids[0], id) || (pod->id_count > 1 && text_equal(pod->ids[1], id));
}

struct claim claim_of(const struct sim_pod *pod)
{
    struct claim claim = { .container = "main" };

    TEXT_COPY(claim.owner.namespace, teams[pod->team]);
    snprintf(claim.owner.pod, sizeof claim.owner.pod, "pod-%d", pod->uid);
    snprintf(claim.owner.uid, sizeof claim.owner.uid, "%d", pod->uid);
    if (pod->claim) {
        claim.container[0] = '\0';
        snprintf(claim.owner.resource_claim.uid, sizeof claim.owner.uid, "%d", pod->claim);
        TEXT_COPY(claim.owner.resource_claim.name, "claim");
    }
    snprintf(claim.devices, sizeof claim.devices, "%s%s%s", pod->ids[0],
             pod->id_count > 1 ? "," : "", pod->id_count > 1 ? pod->ids[1] : "");
    return claim;
}

/* People and faults. */

/* Nothing can guard against a card that changes between its last check and a container's start. */
static void disturb_card(struct world *world, int index)
{
    struct real_port *real = &world->ports[index];
    const struct sim_pod *holder = live_tenant(world, index);

    if (world->jobs[index].runs || card_is_resetting(world, index) ||
        (holder && holder->call != CALL_NONE))
        return;
    real->disturbed_under = holder ? holder->uid : real->disturbed_under;
    if (real->present && !real->disabled && one_in(world, 4)) {
        real->present = false;
        return;
    }
    /* It comes back, is reset, or is loaded by hand: by our tools only while no pod is on it. */
    bool is_told =
        real->present && !real->open_for && !(holder && holder->has_started) && one_in(world, 2);
    /* Nor can anything tell of a hidden function that changes under a pod, between two scans. */
    bool stays = card_of(world, index)->hides_function && holder && !is_told;

    *real = (struct real_port){ .present = true,
                                .function = stays ? real->function : draw(world, WORLD_FUNCTIONS),
                                .build = is_told ? FOREIGN_BUILD : UNSEEN_BUILD,
                                .hand_loads = real->hand_loads + is_told,
                                .last_team = NOBODY,
                                .disturbed_under = real->disturbed_under,
                                .open_for = real->open_for };
}

static enum node_mode draw_mode(struct world *world)
{
    static const enum node_mode modes[] = { NODE_MODE_AF,     NODE_MODE_REGIONDEVEL,
                                            NODE_MODE_REGION, NODE_MODE_REGION,
                                            NODE_MODE_DRA,    NODE_MODE_DRA };

    return modes[draw(world, ARRAY_SIZE(modes))];
}

static void disturb(struct world *world, int index)
{
    struct stored_file *file = &world->store[draw(world, WORLD_FUNCTIONS)];

    switch (draw(world, 11)) {
    case 0:
        if (one_in(world, 2))
            crash(world);
        break;
    case 1:
        if (one_in(world, 3))
            world->mode = draw_mode(world);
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
    case 6:
        release_card(world, index);
        set_cordon(world, index, one_in(world, 16));
        break;
    default:
        file->delivered = true;
        if (!world->ports[index].present ||
            (world->ports[index].disabled && (!world->auto_reset || one_in(world, 8))))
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
        save_state(world);
    else if (choice < 94)
        tell_mode(world);
    else
        disturb(world, index);
}

void world_begin(struct world *world, uint64_t seed, struct world_counts *counts)
{
    *world = (struct world){ .seed = seed, .random = seed, .now_ms = 1, .counts = counts };
    world->mode = draw_mode(world);
    world->auto_reset = seed % 2;
    world->pod_rarity = 1 << draw(world, 6);
    for (int i = 0; i < WORLD_PORTS; i++) {
        world->ports[i] = (struct real_port){ .present = true, .last_team = NOBODY };
        make_object(world, i);
        world->records[i].status_missing = false;
    }
    for (int i = 0; i < WORLD_CARDS; i++)
        world->cards[i] = (struct real_card){ .memory = draw(world, 3), .team = NOBODY };
    world->cards[1].hides_function = seed % 3 == 0;
    world->cards[1].holder_can_load = seed % 3 == 1;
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
    for (int i = 0; i < WORLD_PORTS; i++) {
        set_pool(world, i, NOBODY);
        set_cordon(world, i, false);
    }
    for (int round = 0; round < 25; round++)
        run_round(world);

    EXPECT(world, world->table.count == WORLD_PORTS, "a port was lost");
    PORTS_EACH (port, &world->table) {
        EXPECT(world, port->holder == HOLDER_FREE && port->job.state == JOB_NONE,
               "a port stays taken");
        EXPECT(world,
               port->mode == world->mode && port->resource[0] && port->offer == OFFER_STEADY &&
                   !port->move.request[0] && port->cordon == CORDON_NONE,
               "a port does not come to be offered in the node's mode");
    }
    forget_agent(world);
    json_decref(world->disk);
    for (int i = 0; i < WORLD_PORTS; i++)
        json_decref(world->objects[i]);
}
