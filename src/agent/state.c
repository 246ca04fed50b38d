#include "state.h"

#include "offers.h"
#include "publisher.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>

#include <sys/eventfd.h>

void agent_restore(struct agent *agent)
{
    json_auto_t *state = state_file_read(agent->state_file);
    const char *mode = JSON_TEXT_AT(state, "mode");
    const char *id;
    const json_t *record;

    if (agent_is_mode(mode))
        TEXT_COPY(agent->mode, mode);
    json_object_foreach (JSON_AT(state, "ports"), id, record)
        record_from_json(record,
                         &ports_ensure(&agent->ports, agent->options->node_name, id)->record);
}

static void save(struct agent *agent)
{
    struct error err = { 0 };
    json_t *records = json_object();
    json_auto_t *state = json_pack("{s:s, s:o}", "mode", agent->mode, "ports", records);

    for (const struct port *port = agent->ports; port; port = port->next)
        json_object_set_new(records, port->seen.id, record_to_json(&port->record));

    bool failed = state_file_write(agent->state_file, state, &err) < 0;
    if (failed && !agent->state_file_failing)
        log_error("cannot save the agent's state", LOG_ERROR(&err));
    agent->state_file_failing = failed;
}

void agent_commit(struct agent *agent)
{
    save(agent);
    offers_send(agent);
    for (const struct port *port = agent->ports; port; port = port->next)
        publisher_notify(agent->publisher, port->object_name);
    pthread_cond_broadcast(&agent->changed);
}

void agent_wake(const struct agent *agent)
{
    eventfd_write(agent->wake_fd, 1);
}
