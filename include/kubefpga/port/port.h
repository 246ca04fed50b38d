/*
 * A node's ports as the agent knows them, and what follows from that. All of it is plain data,
 * which only port_step() changes; docs/architecture.md draws the states. Pure.
 * A text that is not known is "".
 */
#pragma once

#include <kubefpga/fpga/by_hand.h>
#include <kubefpga/fpga/clocks.h>
#include <kubefpga/objects/device.h>

/* From HOLDER_CLAIMED on the port has a claim, and from HOLDER_GRANTED on its function. */
enum holder_state {
    HOLDER_FREE,
    HOLDER_RESERVED, /* given to a pod, none of whose containers has begun to start */
    HOLDER_CLAIMED,  /* the controller has yet to answer */
    HOLDER_REFUSED,
    HOLDER_GRANTED,
    HOLDER_PREPARING, /* a job for the claim runs, or waits for an earlier job to end */
    HOLDER_FAILED,    /* `prepared` says why; the next attempt to start tries again */
    HOLDER_PREPARED,  /* and waits for the container's other ports */
    HOLDER_READY,     /* the namespace has it; containers start once the FpgaDevice shows that */
};

enum contents_state {
    CONTENTS_FOUND,   /* we have only the AFU ID to go by, as after a reset or a load by hand */
    CONTENTS_LOADED,  /* by us */
    CONTENTS_UNKNOWN, /* a load failed or was cut short, or a pod had the whole card */
};

enum job_state {
    JOB_NONE,
    JOB_PROBING, /* whether a process has the port open, and perhaps what function it hides */
    JOB_CHECKING,
    JOB_LOADING,
    JOB_RESETTING, /* as is each port of its card, until a scan has seen it afterwards */
};

enum reset_state {
    RESET_NONE,
    RESET_DUE,
    RESET_RUNNING,
    RESET_GIVEN_UP,
};

enum {
    RESETS_PER_HOUR = 3
};

enum offer_state {
    OFFER_STEADY,   /* under its name, if it has one */
    OFFER_WITHHELD, /* another plugin's pod may be using the card */
    OFFER_LEAVING,  /* it is idle, and gives up its name once no pod is on its way to it */
};

enum cordon_state {
    CORDON_NONE,
    CORDON_PENDING, /* until no pod is on its way to the card */
    CORDON_IN_FORCE,
};

/* Whether a container has been let start under the port's claim. */
enum watch_state {
    WATCH_UNSURE, /* there is no claim, or an earlier agent made it and left no word */
    WATCH_NOT_STARTED,
    WATCH_RUNNING,
    WATCH_PAUSED, /* for a reset, after which its ResourceClaim is prepared again without kubelet */
};

/* Whether a container of the port's pods runs. Kubelet does not tell that of a ResourceClaim. */
enum activity {
    ACTIVITY_UNKNOWN,
    ACTIVITY_NONE,
    ACTIVITY_RUNNING,
};

/* What has become of the port under that container. A later one outranks an earlier. */
enum harm {
    HARM_NONE,
    HARM_FAULTY,
    HARM_MISSING,
    HARM_RENAMED,
    HARM_WRONG_FUNCTION,
    HARM_LOADED_BY_HAND,
};

struct owner {
    char namespace[64];
    char pod[254];
    char uid[40];
    struct {
        char name[254];
        char uid[40];
    } resource_claim; /* through which it has the port, in mode dra */
};

/* The container that is being started, or runs. A ResourceClaim's names none. */
struct claim {
    struct owner owner;
    char container[64];
    char devices[DEVICE_MAX_PER_CLAIM * 24]; /* joined by commas */
    char claimed_at[40];
};

/* What a grant or a pool wants on the port. Nothing is to be loaded while `afu_id` is "". */
struct function_order {
    char name[254]; /* of the mapping, or the pool */
    char interface_id[BITSTREAM_ID_SIZE];
    char afu_id[BITSTREAM_STORE_ID_SIZE];
    char bitstream[254]; /* that it must be loaded from; "" lets the IDs select the file */
    char rejected_digests[DEVICE_MAX_DIGESTS * BITSTREAM_DIGEST_SIZE]; /* joined by commas */
};

/* One build of a function. */
struct build {
    char store_id[BITSTREAM_STORE_ID_SIZE];
    char payload_sha256[BITSTREAM_DIGEST_SIZE];
    char sha256[BITSTREAM_DIGEST_SIZE]; /* of the whole file */
    char name[254];                     /* of the Bitstream that declared it */
};

struct contents {
    enum contents_state state;
    struct build build;              /* that we loaded */
    char afu_id[BITSTREAM_ID_SIZE];  /* as read then; another now means that someone else loaded */
    char file_identity[128];         /* of the file that the digest was taken from */
    char tenant[64];                 /* the namespace that has used it since it was loaded */
    struct fpga_clocks clock_limits; /* of that file */
    struct fpga_clocks clocks;       /* as last measured under that build */
};

/* Whose data a card's memory has. */
struct memory_use {
    char namespace[64];
    char began_at[40]; /* when its last pod started */
};

/* See memory.c. */
struct card_memory {
    struct memory_use use;
    bool is_clear;            /* since that use */
    bool is_reserved;         /* no other namespace can have the card now */
    struct memory_use stored; /* as the FpgaDevice shows it */
};

/* A failed load. The message goes once the port works again, and the rest once the build loads. */
struct fault {
    char message[1024];
    struct build build;
    bool blames_file;
    bool port_went_down; /* if so, its coming back means that the card was reset */
    char last_digest[BITSTREAM_DIGEST_SIZE]; /* that failed here, which `build` need not be */
    int64_t times;                           /* that it has */
};

/* See hidden.c. */
struct hidden_function {
    bool was_read; /* by this agent, and since anyone may have changed it */
    int64_t retry_ms;
    char failure[512];  /* of the last attempt, unless the port was merely in use */
    bool needs_reset;   /* by that failure */
    bool follows_reset; /* the card has been reset since the function last answered */
    bool is_silent;     /* even so. It counts as blank, and is not read again before a load */
};

/* See reset.c. */
struct card_reset {
    enum reset_state state;
    int64_t due_ms;
    int64_t began_ms[RESETS_PER_HOUR]; /* newest first; 0 for none */
    char obstacle[400];                /* completes "The agent resets the card ..." */
    bool has_failed;                   /* the last attempt, of which the obstacle then tells */
};

/* A condition of the FpgaDevice. It says nothing while the reason is NULL. */
struct verdict {
    bool good;
    const char *reason; /* static, in CamelCase */
    char message[1024];
};

PRINTF_LIKE(2, 3) struct verdict verdict_against(const char *reason, const char *format, ...);

struct port_job {
    enum job_state state;
    bool for_pool; /* or for an errand: either way on an idle port */
    bool has_trial;
    bool reads_function; /* a probe; see hidden.c */
    bool abandoned;      /* the claim or the pool that it began for is gone, so it may not load */
    bool outdated;       /* someone else may have loaded the port since it began */
    bool separates_namespaces;
    bool clears_memory;
    bool would_stay_down;         /* after a failed load, since no reset could follow soon */
    struct function_order wipe;   /* loaded only to wipe what another namespace has left */
    struct function_order errand; /* a trial's, or what a failed one has removed */
};

/* A request for the node to be tainted; see offer.c. There is none while `request` is "". */
struct move {
    char request[40];
    int64_t requested_ms;
    int64_t fenced_ms; /* when the controller confirmed the taint, or 0 */
    char left_resource[128];
    int64_t retry_ms;
};

/* See watch.c. */
struct watch {
    enum watch_state state;
    char afu_id[BITSTREAM_STORE_ID_SIZE]; /* that the port must show; "" for a whole card */
    int64_t faulty_since_ms;              /* or 0 */
    enum harm harm;
    char message[1024];
    int64_t retry_ms; /* of preparing it again, while paused */
};

struct pool_membership {
    struct function_order function; /* has no name where the port is in no pool */
    char proven_digests[DEVICE_MAX_DIGESTS * BITSTREAM_DIGEST_SIZE];
    bool orders_changed; /* since the last try */
    bool needs_move;
    unsigned failed_loads;
    int64_t next_try_ms;
};

/* See trial.c. */
struct trial {
    enum trial_state state;
    char id[40];
    struct function_order function;
    char sha256[BITSTREAM_DIGEST_SIZE]; /* "" for a pool's file that no Bitstream declares */
    bool is_shown;                      /* the FpgaDevice has both the order and our answer */
    char message[1024];

    /* These outlast the order. */
    char failed_sha256[BITSTREAM_DIGEST_SIZE];
    bool left_port_down;           /* until it works again */
    struct function_order restore; /* what that has removed */
    struct build wanted;           /* that the last job could not load without a trial */
};

/* Lives as long as the agent, even if its card goes. */
struct port {
    struct fpga_port seen; /* by the last scan that found it */
    bool present;
    int64_t busy_since_ms; /* without our loading it; else 0 */
    bool stuck;
    char object_name[254]; /* of its FpgaDevice */
    char object_uid[40];
    bool object_was_read; /* by this agent */

    /* Versions of the table. What was observed before the first is out of date. */
    uint64_t touched_in;
    uint64_t reserved_in;
    uint64_t unnamed_in;
    uint64_t started_in;

    enum offer_state offer;
    enum node_mode mode;
    char resource[128];       /* the name that it is offered or held under */
    struct verdict hindrance; /* why no pod can have it under that name, by its front end */
    struct verdict offered;
    bool found_closed; /* by the probe that has just ended */
    struct move move;
    bool cordon_wanted;       /* by its own FpgaDevice */
    enum cordon_state cordon; /* of its card; see cordon.c */

    enum holder_state holder;
    struct owner owner;       /* as far as it is known */
    bool owner_is_live;       /* by the API server's word, which may come late */
    int64_t reserved_ms;      /* of a reservation whose pod is not yet known; else 0 */
    char reserved_nodes[128]; /* the kernel's names that the holder was given */
    int64_t last_held_ms;     /* 0: not since the agent started */
    bool holder_is_waiting;   /* to start a container on it, so that none runs there */
    enum activity activity;   /* by the last survey */
    bool lacks_allocation;    /* a live pod has it, whose ResourceClaim now names other ports */
    bool was_unprepared;      /* for the holder, whose claim its FpgaDevice may still show */
    struct claim claim;
    struct function_order grant; /* kept, so that a restart needs no API server */
    struct build given;          /* whose file the claim's containers have, whatever they load */
    bool awaits_wipe;            /* by a reset, for the claim; see reset.c */
    struct watch watch;
    char refusal[1024];
    char started_uid[40];      /* of the last pod that was let start a container on it */
    char last_namespace[64];   /* that it was handed over to */
    char stored_namespace[64]; /* the one that the FpgaDevice shows */

    struct port_job job;
    struct verdict prepared;
    struct contents contents;
    struct hidden_function hidden;
    char hand_load_stamp[BY_HAND_STAMP_SIZE]; /* of the last that `contents` accounts for */
    bool hand_load_was_read;
    struct card_memory memory;
    struct fault fault;
    struct card_reset reset;
    bool had_fatal_error; /* since its card's last reset */
    bool left_for_reset;  /* and has not been seen since */
    char hand_reset_stamp[BY_HAND_STAMP_SIZE];
    int64_t program_count;
    struct pool_membership pool;
    struct trial trial;
};

/* Set the first six, and zero the rest. */
struct port_table {
    const char *node_name; /* borrowed */
    bool reload_between_namespaces;
    bool share_card_memory;
    bool allow_without_iommu;
    bool auto_reset;
    int64_t pool_rest_ms; /* how long a port is idle before a pool may load it */

    uint64_t version; /* counts the steps */
    enum node_mode mode;
    bool scanned;
    bool surveyed;      /* the front end has reported since the first scan */
    bool publishable;   /* and once for good, so a status written now would wipe no claim */
    bool holders_known; /* its last report could tell of every port */
    int64_t quiet_ms;   /* when that showed no pod on its way to the node; else 0 */
    bool stopping;
    struct port *ports; /* in order of ID */
    size_t count;
};

#define PORTS_EACH(each, table)                                                                    \
    for (struct port *each = (table)->ports; each < (table)->ports + (table)->count; each++)

/* The ports of the port's card, itself among them. */
#define CARD_EACH(each, table, port)                                                               \
    PORTS_EACH (each, table)                                                                       \
        if (port_shares_card(port, each))

bool port_shares_card(const struct port *port, const struct port *other);

struct port_table port_table_copy(const struct port_table *table);
void port_table_release(struct port_table *table);
#define AUTO_PORT_TABLE __attribute__((cleanup(port_table_release)))

/* Borrowed, or NULL. */
struct port *port_find(const struct port_table *table, const char *id);

/* The devices of one container, by the IDs and the name that they are offered under. */
struct port_request {
    const char *resource;
    const char *const *ids;
    size_t count;
};

/* The port under whose ID this one is offered: of a whole card, its first. */
const struct port *port_representative(const struct port_table *table, const struct port *port);

/* Whether the port is one of the request's devices, or part of one. */
bool port_is_requested(const struct port_table *table, const struct port *port,
                       const struct port_request *request);

/* Whether a front end shows it as a device, and whether as one that may be handed out. */
bool port_is_listed(const struct port_table *table, const struct port *port);
bool port_is_usable(const struct port_table *table, const struct port *device);

/* Whether the pod of its claim has been let start on it, once before. */
bool port_has_started(const struct port *port);

/* Whether kubelet may take its ResourceClaim for prepared, and so start containers unannounced. */
bool port_may_be_prepared(const struct port *port);

/* Whether its holder may load the card itself. */
bool port_gives_card(const struct port *port);

/* Whether a pod that does not hold this port may load its whole card, as after it has come back. */
bool port_is_under_whole_card(const struct port_table *table, const struct port *port);

/* The ID by which a mapping names what it holds: the hash of an AOCX that we loaded. */
const char *port_function(const struct port *port);

/* The grant's ID, or that of the build of its Bitstream that the port got, which may be another. */
const char *port_granted_function(const struct port *port);

/* As last measured. Zeroes unless it holds a build of ours, since a scan cannot measure them. */
struct fpga_clocks port_clocks(const struct port *port);

/* Sets REASON_PORT_IN_USE, for a port whose last pod is in the way. Returns -1. */
int port_blame_last_pod(const struct port *port, struct error *err);

/* Fails with REASON_CARD_RESERVED while the card's memory is another namespace's. */
int port_check_namespace(const struct port_table *table, const struct port *port,
                         const char *namespace, struct error *err);

struct verdict port_health(const struct port *port);

/* False while its card is someone else's to work on, or is being reset. */
bool port_may_be_set_up(const struct port *port);
bool port_may_lose_functions(const struct port_table *table, const struct port *port);

/* Whether a survey should find out its `activity`. */
bool port_awaits_reset(const struct port *port);

/* It needs a reset of its card, and the agent will make no more. */
bool port_is_given_up(const struct port *port);

/* Whether the container that started on it still has what it was granted. No reason while it has.
 */
struct verdict port_intact(const struct port *port);

enum load_reason {
    LOAD_NOT_NEEDED,
    LOAD_OTHER_FUNCTION,
    LOAD_REBUILT,
    LOAD_OTHER_NAMESPACE,
    LOAD_UNKNOWN_BUILD,
    LOAD_UNTRUSTED,
    LOAD_CLEARED,
};

struct load_question {
    const char *afu_id;    /* that the port shows now */
    struct build wanted;   /* without a digest where no usable file has been read */
    const char *namespace; /* NULL where it does not matter who was there before */
    bool has_file;         /* usable or not */
    bool build_matters;    /* a function that we merely found on the port will not do */
};

enum load_reason contents_load_reason(const struct contents *contents,
                                      const struct load_question *question);

/* Completes "loaded because ...". */
const char *load_reason_text(enum load_reason reason);
