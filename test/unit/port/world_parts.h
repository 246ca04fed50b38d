/* What the files behind world.h share. */
#pragma once

#include "world.h"

#include <kubefpga/frontend/survey.h>

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define INTERFACE "69528db6eb31577a8c3668f9faa081f6"

#define EXPECT(world, holds, rule)                                                                 \
    do {                                                                                           \
        if (!(holds))                                                                              \
            fail_msg("seed %" PRIu64 ", step %ld: %s", (world)->seed, (world)->step, rule);        \
    } while (0)

/* world.c */
extern const char *const port_ids[WORLD_PORTS];
extern const char *const afu_ids[WORLD_FUNCTIONS];
int draw(struct world *world, int below);
bool one_in(struct world *world, int times);
bool team_maps(int team, int function);
int function_of(const char *afu_id);
int index_of(const char *id);
struct real_card *card_of(struct world *world, int index);
void note_losses(struct world *world);
int uid_of(const char *text);
struct sim_pod *find_pod(struct world *world, int uid);
struct sim_pod *live_holder(struct world *world, int index);
struct sim_pod *live_tenant(struct world *world, int index);
bool pod_has_device(const struct sim_pod *pod, const char *id);
struct claim claim_of(const struct sim_pod *pod);

/* world_agent.c */
int send_event(struct world *world, struct port_event event, struct port_effects *told,
               struct error *err);
int tell(struct world *world, struct port_event event);
void save_state(struct world *world);
void announce(struct world *world);
void tell_mode(struct world *world);
void forget_agent(struct world *world);
void crash(struct world *world);
void advance_survey(struct world *world, bool faults);
void advance_job(struct world *world, int index);

/* world_reset.c */
bool card_is_resetting(struct world *world, int index);
void advance_reset(struct world *world, int index);

/* world_claims.c */
struct sim_pod *live_claimant(struct world *world, int index);
bool allocate_claim(struct world *world, struct sim_pod *slot);
void give_claimed_ports(struct world *world, struct sim_pod *pod);
void pass_claim_on(struct world *world, struct sim_pod *pod);
void wind_up_claim(struct world *world, struct sim_pod *pod);
void look_at_claims(struct world *world, bool api_answers, struct survey *survey);
void forget_claims(struct world *world);

/* world_cluster.c */
void make_object(struct world *world, int index);
void publish(struct world *world, int index);
void control(struct world *world, int index);
void set_pool(struct world *world, int index, int function);
void set_cordon(struct world *world, int index, bool cordoned);
void release_card(struct world *world, int index);
void advance_pod(struct world *world, struct sim_pod *pod);
