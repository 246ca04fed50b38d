/*
 * A node without I/O, for random_test.c: cards, a store, pods, kubelet, the API server and the
 * controller, around the real port_step() and job_next_task(). Every message can be late.
 */
#pragma once

#include <kubefpga/port/step.h>

enum {
    WORLD_PORTS = 3, /* the first two share a card */
    WORLD_CARDS = 2,
    WORLD_PODS = 4,
    WORLD_FUNCTIONS = 3,
    NOBODY = -1,
    FOREIGN_BUILD = 0,
    UNSEEN_BUILD = -1, /* loaded by a tool that tells nobody, perhaps between two scans */
};

/* What is really so, whatever the agent believes. */
struct real_port {
    bool present;
    bool disabled;
    int function;
    int build;
    int hand_loads;
    bool forged;         /* a pod with the whole card has loaded what it liked under that ID */
    int last_team;       /* on it since it was last loaded */
    int disturbed_under; /* the UID of the last pod that held it as it failed or was changed */
    int open_for; /* the UID of the pod whose process has it open, which may outlive the pod */
};

/* What has become of the two records of a port. Only the loss of both excuses anything. */
struct port_records {
    bool state_missing;  /* until the agent has saved what the FpgaDevice said */
    bool status_missing; /* until the agent has written it again */
    /* Since the port was last loaded: */
    bool state_was_lost;
    bool both_were_lost;
};

struct real_card {
    enum fpga_memory memory;
    bool hides_function;
    bool holder_can_load;
    int team;       /* whose data that has */
    bool may_pass;  /* it has been released since, or both records of a port were lost */
    bool forgotten; /* the latter, at any time */
    int resets;     /* since the agent last lost its state; a run is shorter than an hour */
};

struct stored_file {
    enum {
        FILE_ABSENT,
        FILE_SOUND,
        FILE_UNREADABLE,
        FILE_DAMAGED
    } state;
    int build;
    bool declared;
    bool delivered;
};

struct sim_pod {
    int uid; /* 0: the slot is free */
    int team;
    int function; /* NOBODY for a whole card */
    bool live;
    bool unlisted; /* as a plain init container is */
    bool checkpointed;
    char resource[128];
    enum node_mode mode; /* in which it was given its devices */
    const char *ids[2];
    size_t id_count;
    bool has_port[WORLD_PORTS];
    bool has_started;
    bool running;

    /* In mode dra. It has its ports only once they are prepared. */
    int claim; /* the UID of its ResourceClaim; else 0 */
    bool is_looked_up;
    bool outstays;
    bool outlived_state; /* the agent has lost that since the pod came */
    bool is_unprepared;

    enum {
        CALL_NONE,
        CALL_BEGUN,
        CALL_CLAIMED,
        CALL_SAVING
    } call;
    uint64_t since;
};

struct sim_job {
    bool runs;
    struct port port;
    struct findings found;
    struct stored_file file; /* as it was last seen */
    bool card_is_away;       /* in a reset */
};

struct world_counts {
    long starts;
    long loads;
    long pool_loads;
    long trials;
    long hidden_reads;
    long clearings;
    long releases;
    long cards_passed_on;
    long renames;
    long crashes;
    long losses;
    long cordons;
    long harms;
    long claims_prepared;
    long claims_passed_on;
    long resets;
    long cards_given_up;
    long refused_events;
};

struct world {
    uint64_t seed;
    uint64_t random;
    long step;
    int64_t now_ms;
    int next_number;
    bool auto_reset;
    int pod_rarity; /* some runs are busy, and some leave ports idle for pools and moves */
    struct world_counts *counts;

    struct real_port ports[WORLD_PORTS];
    struct port_records records[WORLD_PORTS];
    struct real_card cards[WORLD_CARDS];
    struct stored_file store[WORLD_FUNCTIONS];
    struct sim_pod pods[WORLD_PODS];
    enum node_mode mode;
    json_t *objects[WORLD_PORTS];
    json_t *disk;

    /* The agent, all of which a crash takes. */
    struct port_table table;
    uint64_t saved_version;
    struct port_table announced; /* to kubelet */
    json_t *cached[WORLD_PORTS];
    struct sim_job jobs[WORLD_PORTS];
    bool saw_no_file[WORLD_PORTS]; /* in its last job */
    struct {
        int phase;
        uint64_t since;
        struct fpga_port ports[WORLD_PORTS];
        struct hand_load hand_loads[WORLD_PORTS];
        struct fpga_scan scan;
        struct holder_report reports[WORLD_PORTS];
        struct holder_survey holders;
    } survey;
};

/* The same seed gives the same run. Each of these fails the test where a rule is broken. */
void world_begin(struct world *world, uint64_t seed, struct world_counts *counts);
void world_step(struct world *world);

/* Ends all pods and faults, and expects every port to come to rest as free and offered. */
void world_end(struct world *world);
