#include <kubefpga/broker/broker.h>

#include "job.h"
#include "setup.h"
#include "state_file.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/broker/reports.h>
#include <kubefpga/port/stored.h>

enum {
    /* Kubelet's records cover a reservation that is lost, so none waits for a hung disk. */
    RESERVATION_SAVE_MS = 2000,
    /* They do not tell in which mode it was made, though, so a port's old name must be gone. */
    RENAMING_SAVE_MS = 10000,
};

/* A thread that acts on the newest table. It may skip versions, but never goes back. */
struct follower {
    struct broker *broker;
    void (*act)(struct broker *broker, const struct port_table *table);
    pthread_t thread;
    uint64_t wanted; /* a version of the table, as is `done` */
    uint64_t done;
    bool should_end;
};

struct broker {
    const struct node *node;
    struct state_file *state_file; /* the saver's */
    struct setups setups;          /* the scanner's */

    /* Held for one step or one copy, and never over I/O, a callback or another lock. */
    pthread_mutex_t lock;
    pthread_cond_t changed; /* anything below */
    struct port_table table;
    size_t job_threads;
    struct follower saver;
    struct follower announcer;
};

static void save(struct broker *broker, const struct port_table *table)
{
    const struct node_options *options = &broker->node->options;
    json_auto_t *state = port_table_to_json(table);
    json_auto_t *regions = json_array();

    /* For by_hand_adopt_regions(). */
    for (size_t i = 0; i < options->region_count; i++)
        json_array_append_new(regions, json_string(options->regions[i]));
    if (options->region_count > 0)
        json_object_set(state, "regions", regions);
    state_file_write(broker->state_file, state);
}

static void announce(struct broker *broker, const struct port_table *table)
{
    if (table->surveyed)
        broker->node->announce(table, broker->node->context);
}

/* Replaces the table that it has acted on with a newer one. False when it should end. */
static bool await_table(struct follower *follower, struct port_table *table)
{
    struct broker *broker = follower->broker;

    LOCK_SCOPE(&broker->lock);
    follower->done = table->version;
    pthread_cond_broadcast(&broker->changed);
    while (follower->done >= follower->wanted) {
        if (follower->should_end)
            return false;
        pthread_cond_wait(&broker->changed, &broker->lock);
    }
    port_table_release(table);
    *table = port_table_copy(&broker->table);
    return true;
}

static void *follow(void *argument)
{
    struct follower *follower = argument;
    AUTO_PORT_TABLE struct port_table table = { 0 };

    while (await_table(follower, &table))
        follower->act(follower->broker, &table);
    return NULL;
}

struct broker *broker_open(const struct node *node, struct error *err)
{
    const struct node_options *options = &node->options;
    struct state_file *state_file = state_file_open(options->state_directory, node->stop, err);

    if (!state_file)
        return NULL;

    json_auto_t *state = state_file_read(state_file);
    struct broker *broker = xmalloc(sizeof *broker);
    *broker = (struct broker){
        .node = node,
        .state_file = state_file,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .table = { .node_name = options->name,
                   .reload_between_namespaces = options->reload_between_namespaces,
                   .share_card_memory = options->share_card_memory,
                   .allow_without_iommu = options->allow_without_iommu,
                   .auto_reset = options->auto_reset,
                   .pool_rest_ms = options->pool_rest_ms },
        .saver = { broker, .act = save },
        .announcer = { broker, .act = announce },
    };
    port_table_restore(&broker->table, state);
    reports_init();
    broker->saver.thread = xthread_start("saver", follow, &broker->saver);
    broker->announcer.thread = xthread_start("announcer", follow, &broker->announcer);
    return broker;
}

static void ask_to_end(struct follower *follower)
{
    struct broker *broker = follower->broker;

    LOCK_SCOPE(&broker->lock);
    while (broker->job_threads > 0)
        pthread_cond_wait(&broker->changed, &broker->lock);
    follower->should_end = true;
    pthread_cond_broadcast(&broker->changed);
}

void broker_stop(struct broker *broker)
{
    broker_step(broker, (struct port_event){ .kind = PORT_STOPPING }, &(struct error){ 0 });
    ask_to_end(&broker->announcer);
    pthread_join(broker->announcer.thread, NULL);
}

void broker_close(struct broker *broker)
{
    if (!broker->announcer.should_end)
        broker_stop(broker);
    ask_to_end(&broker->saver);
    pthread_join(broker->saver.thread, NULL);
    state_file_close(broker->state_file);
    setups_release(&broker->setups);
    port_table_release(&broker->table);
    free(broker);
}

uint64_t broker_version(struct broker *broker)
{
    LOCK_SCOPE(&broker->lock);
    return broker->table.version;
}

enum node_mode broker_mode(struct broker *broker)
{
    LOCK_SCOPE(&broker->lock);
    return broker->table.mode;
}

struct port_table broker_copy_table(struct broker *broker)
{
    LOCK_SCOPE(&broker->lock);
    return port_table_copy(&broker->table);
}

bool broker_copy_port(struct broker *broker, const char *object_name, struct port *copy)
{
    LOCK_SCOPE(&broker->lock);
    PORTS_EACH (port, &broker->table) {
        if (text_equal(port->object_name, object_name)) {
            *copy = *port;
            return true;
        }
    }
    return false;
}

char *broker_loaded_file(struct broker *broker, const char *id)
{
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(broker);
    const struct port *port = port_find(&table, id);

    if (!port)
        return NULL;

    const struct build *build =
        port->contents.state == CONTENTS_LOADED ? &port->contents.build : &port->given;

    if (!build->sha256[0])
        return NULL;
    return delivery_pin(broker->node->delivery, port->seen.interface_id, build->store_id,
                        build->sha256);
}

struct job_thread {
    struct broker *broker;
    struct port port;
};

static void *run_job(void *argument)
{
    struct job_thread *thread = argument;
    struct broker *broker = thread->broker;

    if (thread->port.job.state == JOB_RESETTING)
        job_run_reset(broker->node, &thread->port);
    else
        job_run(broker->node, &thread->port);
    free(thread);

    LOCK_SCOPE(&broker->lock);
    broker->job_threads--;
    pthread_cond_broadcast(&broker->changed);
    return NULL;
}

/* A step, and the version of the table after it, whether or not it was refused. */
struct outcome {
    struct port_effects effects;
    uint64_t version;
};

static int step_locked(struct broker *broker, struct port_event *event, struct outcome *outcome,
                       struct error *err)
{
    LOCK_SCOPE(&broker->lock);
    event->now_ms = clock_monotonic_ms();
    event->wall_us = clock_wall_us();

    int result = port_step(&broker->table, event, &outcome->effects, err);
    outcome->version = broker->table.version;
    if (result < 0)
        return -1;

    for (size_t i = 0; i < outcome->effects.count; i++)
        broker->job_threads += outcome->effects.items[i].kind == EFFECT_RUN_JOB;
    broker->saver.wanted = outcome->version;
    /* Announcing has each object read again, and a survey follows each scan. */
    if (event->kind != PORT_STORED && event->kind != PORT_SCANNED)
        broker->announcer.wanted = outcome->version;
    pthread_cond_broadcast(&broker->changed);
    return 0;
}

static int step(struct broker *broker, struct port_event event, struct outcome *outcome,
                struct error *err)
{
    *outcome = (struct outcome){ 0 };
    if (step_locked(broker, &event, outcome, err) < 0)
        return -1;

    AUTO_FREE struct port_effect *effects = STEAL(outcome->effects.items);
    for (size_t i = 0; i < outcome->effects.count; i++) {
        if (effects[i].kind != EFFECT_RUN_JOB) {
            report_news(broker->node->events, &effects[i]);
            continue;
        }
        struct job_thread *thread = xmalloc(sizeof *thread);
        *thread = (struct job_thread){ broker, effects[i].port };
        pthread_detach(xthread_start("prepare", run_job, thread));
    }
    if (outcome->effects.survey_now)
        broker->node->survey_now(broker->node->context);
    return 0;
}

int broker_step(struct broker *broker, struct port_event event, struct error *err)
{
    struct outcome outcome;

    return step(broker, event, &outcome, err);
}

/* Waits until one of the broker's versions is at least `version`. False if it gives up first. */
static bool await_version(struct broker *broker, const uint64_t *current, uint64_t version,
                          const struct caller *caller, int64_t deadline_ms)
{
    LOCK_SCOPE(&broker->lock);
    while (*current < version) {
        if (!caller_wait_until(caller, &broker->changed, &broker->lock, deadline_ms))
            return false;
    }
    return true;
}

static int await_save(struct broker *broker, uint64_t version, const struct caller *caller,
                      int64_t deadline_ms, struct error *err)
{
    if (await_version(broker, &broker->saver.done, version, caller, deadline_ms))
        return 0;
    return error_set_code(err, REASON_LOADING,
                          "the kubefpga agent is still writing its state to %s; check that disk",
                          broker->node->options.state_directory);
}

static void tell_files_in_use(struct broker *broker, const struct port_table *table)
{
    AUTO_BUFFER struct buffer digests = { 0 };

    PORTS_EACH (port, table) {
        if (port->holder != HOLDER_FREE && port->contents.build.sha256[0])
            buffer_printf(&digests, "%s,", port->contents.build.sha256);
        if (port->given.sha256[0])
            buffer_printf(&digests, "%s,", port->given.sha256);
    }
    delivery_set_in_use(broker->node->delivery, buffer_text(&digests));
}

int broker_scan(struct broker *broker, struct error *err)
{
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(broker);
    const char *root = broker->node->options.root;

    if (fpga_scan(root, &scan, err) < 0 ||
        setups_run(&broker->setups, root, &table, &scan, err) < 0)
        return -1;

    AUTO_FREE struct hand_load *hand_loads = xcalloc(scan.port_count, sizeof *hand_loads);
    locality_refresh(broker->node->locality, &scan);
    tell_files_in_use(broker, &table);
    for (size_t i = 0; i < scan.port_count; i++) {
        struct fpga_port *port = &scan.ports[i];

        port->numa_node = locality_numa_node(broker->node->locality, port->pci_address);
        delivery_add_interface(broker->node->delivery, port->interface_id);
        if (by_hand_read_load(broker->node->options.state_directory, port, &hand_loads[i], err) < 0)
            return -1;
    }
    return broker_step(broker,
                       (struct port_event){ PORT_SCANNED, .since = table.version, .scan = &scan,
                                            .hand_loads = hand_loads },
                       err);
}

int broker_reserve(struct broker *broker, const struct port_request *request,
                   const struct caller *caller, struct error *err)
{
    struct outcome outcome;

    if (step(broker, (struct port_event){ PORT_RESERVED, .request = request }, &outcome, err) < 0)
        return -1;
    await_version(broker, &broker->saver.done, outcome.version, caller,
                  clock_monotonic_ms() + RESERVATION_SAVE_MS);
    return await_save(broker, outcome.effects.rests_on, caller,
                      clock_monotonic_ms() + RENAMING_SAVE_MS, err);
}

int broker_permit_load(struct broker *broker, const char *id, const struct findings *found,
                       struct error *err)
{
    const struct port_event event = { PORT_LOAD_WANTED, .id = id, .findings = found };
    struct outcome outcome;

    if (step(broker, event, &outcome, err) < 0)
        return -1;
    return await_save(broker, outcome.version, &(struct caller){ 0 }, INT64_MAX, err);
}

void broker_await_saved(struct broker *broker)
{
    await_version(broker, &broker->saver.done, broker_version(broker), &(struct caller){ 0 },
                  INT64_MAX);
}

int broker_prepare(struct broker *broker, const struct port_request *request,
                   const struct claim *claim, uint64_t since, const struct caller *caller,
                   int64_t deadline_ms, struct error *err)
{
    struct port_event event = { PORT_CLAIMED, .since = since, .request = request, .claim = claim };
    struct outcome outcome;
    bool wait_reported = false;

    if (step(broker, event, &outcome, err) < 0)
        return -1;

    event.kind = PORT_ADVANCED;
    while (!outcome.effects.may_start) {
        if (step(broker, event, &outcome, err) == 0)
            continue;
        if (err->code == REASON_BITSTREAM_AWAITED && !wait_reported) {
            report_waiting(broker->node->events, claim, err->text);
            wait_reported = true;
        }
        if (!reason_is_under_way(err->code) ||
            !await_version(broker, &broker->table.version, outcome.version + 1, caller,
                           deadline_ms))
            return -1;
    }

    /* The next agent must know who has been on the ports. */
    return await_save(broker, outcome.version, caller, deadline_ms, err);
}
