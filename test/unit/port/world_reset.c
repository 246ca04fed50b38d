/* Plays the job that resets a card, which is away for some steps meanwhile. */
#include "world_parts.h"

#define SAME_CARD_EACH(i, world, index)                                                            \
    for (int i = 0; i < WORLD_PORTS; i++)                                                          \
        if (card_of(world, i) == card_of(world, index))

bool card_is_resetting(struct world *world, int index)
{
    SAME_CARD_EACH (i, world, index) {
        if (world->jobs[i].runs && world->jobs[i].port.job.state == JOB_RESETTING)
            return true;
    }
    return false;
}

static int take_card_away(struct world *world, int index, struct error *err)
{
    save_state(world);
    SAME_CARD_EACH (i, world, index) {
        if (world->ports[i].open_for != 0)
            return error_set_code(err, REASON_PORT_IN_USE, "in use");
    }
    SAME_CARD_EACH (i, world, index) {
        const struct sim_pod *holder = live_tenant(world, i);

        EXPECT(world, !holder || (!holder->running && holder->call != CALL_SAVING),
               "a card was reset under a container");
        EXPECT(world, i == index || !world->jobs[i].runs, "a card was reset under a job");
        world->ports[i].present = false;
        world->ports[i].disturbed_under = holder ? holder->uid : 0;
    }
    EXPECT(world, ++card_of(world, index)->resets <= RESETS_PER_HOUR, "a card was reset too often");
    world->counts->resets++;
    return 0;
}

static int bring_card_back(struct world *world, int index, struct error *err)
{
    bool fails = one_in(world, 3);

    SAME_CARD_EACH (i, world, index) {
        world->ports[i].present = true;
        world->ports[i].disabled &= fails;
        if (!fails && card_of(world, i)->holder_can_load) {
            world->ports[i].last_team = NOBODY;
            world->ports[i].forged = false;
        }
    }
    card_of(world, index)->resets -= !fails && world->jobs[index].port.awaits_wipe;
    return fails ? error_set_code(err, REASON_UNHEALTHY, "no better") : 0;
}

void advance_reset(struct world *world, int index)
{
    struct sim_job *job = &world->jobs[index];
    struct findings found = { 0 };

    if (job->card_is_away) {
        bring_card_back(world, index, &found.failure);
    } else if (take_card_away(world, index, &found.failure) == 0) {
        job->card_is_away = true;
        return;
    }
    job->runs = false;
    tell(world, (struct port_event){ PORT_JOB_ENDED, .id = port_ids[index], .findings = &found });
}
