/* Plays the scheduler and kubelet in mode dra, and what the agent learns of their pods. */
#include "world_parts.h"

#include "dra/devices.h"
#include "dra/hold.h"

#include <kubefpga/base/text.h>

#define CLAIMING_PODS_EACH(pod, world)                                                             \
    for (struct sim_pod *pod = (world)->pods; pod < (world)->pods + WORLD_PODS; pod++)             \
        if (pod->claim)

struct sim_pod *live_claimant(struct world *world, int index)
{
    CLAIMING_PODS_EACH (pod, world) {
        if (pod->live && pod_has_device(pod, port_ids[index]))
            return pod;
    }
    return NULL;
}

static bool is_in_slice(const json_t *devices, int index)
{
    for (size_t i = 0; i < json_array_size(devices); i++) {
        if (text_equal(JSON_TEXT_AT(json_array_get(devices, i), "name"),
                       dra_device_name(port_ids[index]).text))
            return true;
    }
    return false;
}

/* By a slice that may be long out of date, and with no word to the agent. */
bool allocate_claim(struct world *world, struct sim_pod *slot)
{
    json_auto_t *devices = devices_describe(&world->announced);
    struct sim_pod pod = { .team = draw(world, 2), .live = true, .mode = NODE_MODE_DRA };

    for (int i = 0; i < WORLD_PORTS && pod.id_count < 2; i++) {
        if (is_in_slice(devices, i) && !live_claimant(world, i) && !one_in(world, 3))
            pod.ids[pod.id_count++] = port_ids[i];
    }
    if (pod.id_count == 0)
        return false;

    bool has_whole_cards = pod_has_device(&pod, port_ids[0]) == pod_has_device(&pod, port_ids[1]);
    pod.function = one_in(world, 2) ? 1 : draw(world, WORLD_FUNCTIONS);
    if (has_whole_cards && one_in(world, 4))
        pod.function = NOBODY;
    pod.claim = pod.uid = ++world->next_number;
    TEXT_COPY(pod.resource, DRA_DRIVER);
    *slot = pod;
    return true;
}

/* An agent that has not seen a pod before it was gone knows it only from the state file. */
static bool is_known(const struct sim_pod *pod)
{
    bool is_first_of_claim = pod->uid == pod->claim;

    return pod->is_looked_up || (is_first_of_claim && !pod->outlived_state);
}

void give_claimed_ports(struct world *world, struct sim_pod *pod)
{
    for (int i = 0; i < WORLD_PORTS; i++) {
        if (!pod_has_device(pod, port_ids[i]))
            continue;
        for (const struct sim_pod *other = world->pods; other < world->pods + WORLD_PODS; other++) {
            bool is_on_port = other->live || (other->outstays && is_known(other));

            EXPECT(world, other == pod || !other->has_port[i] || !is_on_port || !pod->live,
                   "a claim was prepared on a port that another pod has");
        }
        pod->has_port[i] = true;
    }
    world->counts->claims_prepared += pod->live;
}

/* A further pod of the claim has started with no call, and the first has ended. */
void pass_claim_on(struct world *world, struct sim_pod *pod)
{
    int next_uid = ++world->next_number;

    for (struct real_port *real = world->ports; real < world->ports + WORLD_PORTS; real++) {
        if (real->open_for == pod->uid)
            real->open_for = next_uid;
        if (real->disturbed_under == pod->uid)
            real->disturbed_under = next_uid;
    }
    pod->uid = next_uid;
    pod->is_looked_up = false;
    world->counts->claims_passed_on++;
}

/* Kubelet's sweep may unprepare the claim while the pod's processes still run. */
void wind_up_claim(struct world *world, struct sim_pod *pod)
{
    if (!pod->is_unprepared && world->announced.surveyed && one_in(world, 2)) {
        tell(world,
             (struct port_event){ PORT_UNPREPARED, .id = claim_of(pod).owner.resource_claim.uid });
        pod->is_unprepared = true;
    } else if (pod->outstays) {
        pod->outstays = !one_in(world, 4);
    } else if (pod->is_unprepared) {
        *pod = (struct sim_pod){ 0 };
    }
}

static struct claim_use use_of(const struct sim_pod *pod)
{
    struct claim_use use = { claim_of(pod).owner, .is_reserved = true };

    use.activity = pod->running || pod->outstays || pod->call == CALL_SAVING ? ACTIVITY_RUNNING
                                                                             : ACTIVITY_NONE;
    if (!pod->live)
        use.state = pod->outstays ? USE_OUTSTAYING : USE_JUST_ENDED;
    for (; use.port_count < pod->id_count; use.port_count++)
        use.ports[use.port_count].device = dra_device_name(pod->ids[use.port_count]);
    return use;
}

void look_at_claims(struct world *world, bool api_answers, struct survey *survey)
{
    struct claim_use items[WORLD_PODS];
    struct claim_uses uses = { items, .is_complete = api_answers };
    bool owner_remains[WORLD_PORTS];

    CLAIMING_PODS_EACH (pod, world) {
        pod->is_looked_up |= pod->live && api_answers && !one_in(world, 4);
        uses.is_complete &= pod->is_looked_up || !pod->live;
        if (pod->is_looked_up)
            items[uses.count++] = use_of(pod);
    }
    for (size_t i = 0; i < world->table.count; i++) {
        const struct sim_pod *owner = find_pod(world, uid_of(world->table.ports[i].owner.uid));

        owner_remains[i] = !api_answers || (owner && (owner->live || owner->outstays));
    }
    hold_report(&uses, owner_remains, &(struct verdict){ 0 }, survey);
}

void forget_claims(struct world *world)
{
    CLAIMING_PODS_EACH (pod, world) {
        pod->is_looked_up = false;
        pod->outlived_state |= !world->disk;
        if (!pod->has_started)
            memset(pod->has_port, 0, sizeof pod->has_port);
    }
}
