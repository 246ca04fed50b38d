/* Every change to a port, and every decision of a job. No lock, clock, log or I/O. */
#pragma once

#include <kubefpga/port/port.h>

/* Whether a pod holds a port, as a front end makes it out. */
struct hold {
    bool held;
    struct owner owner;
    int64_t reserved_ms;   /* of a reservation whose pod is not yet known; else 0 */
    bool lacks_allocation; /* as in a port, like the next */
    enum activity activity;
};

struct holder_report {
    const char *id;
    struct hold hold;
    bool owner_is_live;          /* as in a port */
    char resource[128];          /* under which the holder has it, or "" */
    char withheld_because[1024]; /* or "" */
    struct verdict hindrance;    /* no reason once pods can have the port under its name */
};

struct holder_survey {
    const struct holder_report *reports;
    size_t count;
    bool complete;       /* false if no record could be read, so that any port may be held */
    bool is_provisional; /* the API server is about to tell of holders that we have no record of */
    bool pods_arriving;  /* bound to the node, but not yet given devices or turned away */
    const json_t *allocatable; /* as the Node shows it to the scheduler */
    size_t devices_in_slice;   /* likewise */
};

/* What a job does in turn. Each skips some. */
enum job_task {
    TASK_AWAIT_FILE, /* fails unless a declared file has been delivered */
    TASK_OPEN,       /* exclusively, until the job ends */
    TASK_IDENTIFY,   /* a hidden function is only recalled, unless the port is open */
    TASK_FIND_FILE,
    TASK_READ_FILE,
    TASK_CHECK_FIT,
    TASK_ASK_LEAVE,  /* by PORT_LOAD_WANTED, and waits until that is saved */
    TASK_SET_CLOCKS, /* to the findings' file.clock_limits; also where no load is needed */
    TASK_LOAD,
    TASK_CLEAR_MEMORY, /* with every port of the card open */
    TASK_END,
};

/* What a job has learnt. Start from `{ 0 }`. An error's code is an `enum reason`. */
struct findings {
    bool done[TASK_END];
    bool governed;       /* a Bitstream or the public keys say which builds may run; asked once */
    struct build wanted; /* as far as that is known beforehand, as are the next three */
    bool is_proven;      /* by its Bitstream's status */
    bool is_trial;
    bool has_earlier; /* another build would do */
    char afu_id[BITSTREAM_ID_SIZE];
    bool read_hidden_function;
    bool found_disabled;        /* on identifying it */
    struct hand_load hand_load; /* as of opening or identifying the port */
    bool has_file;
    struct contents file;      /* its identity once found, and the rest once read */
    struct error file_problem; /* of finding or reading it */
    struct error failure;      /* of any other task */
    struct fpga_clock_report clocks;
    enum load_reason load_reason;
    enum fpga_load_failure load_failure;
};

/* What the job that began with this copy of its port is to have on it. */
const struct function_order *job_function(const struct port *port);

/* Whether it would try a new build even where an earlier one would do. */
bool job_volunteers(const struct port *port);

/* Its next task, which is marked as done. The job has succeeded if it ends with no `failure`. */
enum job_task job_next_task(const struct port *port, struct findings *found);

void job_note_failure(struct findings *found, enum job_task task, const struct error *failure);

enum port_event_kind {
    PORT_MODE_SET,    /* mode */
    PORT_SCANNED,     /* scan, hand_loads, since; a scan that failed is no event */
    PORT_SURVEYED,    /* survey, since; also lets time pass, so it must come every second */
    PORT_STORED,      /* id, stored, details: its FpgaDevice, as the cache has it */
    PORT_RESERVED,    /* request */
    PORT_CLAIMED,     /* request, claim, since: an attempt to start a container begins */
    PORT_ADVANCED,    /* request, claim: that attempt goes on, or is refused with what it awaits */
    PORT_UNPREPARED,  /* id: the UID of a ResourceClaim that kubelet has done with */
    PORT_LOAD_WANTED, /* id, findings */
    PORT_JOB_ENDED,   /* id, findings; the port is closed again */
    PORT_STOPPING,
};

/* Borrows all that it points to. */
struct port_event {
    enum port_event_kind kind;
    int64_t now_ms;
    int64_t wall_us;
    uint64_t since; /* the table's version before the sender began to look */

    enum node_mode mode;
    const struct fpga_scan *scan;
    const struct hand_load *hand_loads; /* one for each port of the scan */
    const struct holder_survey *survey;
    const struct device *stored;
    struct device_details details;
    const struct port_request *request;
    const struct claim *claim;
    const char *id;
    const struct findings *findings;
};

enum port_effect_kind {
    EFFECT_RUN_JOB, /* which must end with PORT_JOB_ENDED */
    /* News, for the log: */
    EFFECT_FOUND,
    EFFECT_VANISHED,
    EFFECT_NAMED,
    EFFECT_RELEASED,
    EFFECT_MOVE_GIVEN_UP,
    EFFECT_MEMORY_RELEASED,
    EFFECT_RESET_GIVEN_UP,
    EFFECT_HOLDER_FAILED, /* port_intact() has turned false */
};

/* What the caller has to do after a step, beside saving and publishing. Start from `{ 0 }`. */
struct port_effects {
    struct port_effect {
        enum port_effect_kind kind;
        struct port port; /* as it was then */
    } * items;            /* the caller frees it */
    size_t count;
    bool survey_now;
    uint64_t rests_on; /* a version that must be saved before PORT_RESERVED is answered */
    bool may_start;    /* the container of PORT_ADVANCED, once this step is saved */
};

/* A refused event changes nothing, and its error's code is an `enum reason`. */
int port_step(struct port_table *table, const struct port_event *event,
              struct port_effects *effects, struct error *err);
