#include "suitability.h"

#include <kubefpga/base/text.h>

bool suitability_is_reserved(const struct port *port)
{
    return port->memory.is_reserved && port->memory.use.namespace[0];
}

bool suitability_is_warm(const struct port_table *table, const struct port *port,
                         const char *namespace, const char *function)
{
    struct load_question question = {
        .afu_id = port->seen.afu_id,
        .namespace = table->reload_between_namespaces ? namespace : NULL,
    };

    TEXT_COPY(question.wanted.store_id, function);
    return contents_load_reason(&port->contents, &question) == LOAD_NOT_NEEDED;
}

enum suitability suitability_judge(const struct port_table *table, const struct port *port,
                                   const char *namespace, const char *af_function,
                                   bool last_pod_runs)
{
    bool may_lack_file = af_function[0] && port->contents.state != CONTENTS_LOADED;
    bool stays_with_tenant =
        may_lack_file && table->reload_between_namespaces && port->contents.tenant[0];

    if (port_check_namespace(table, port, namespace, &(struct error){ 0 }) < 0)
        return SUITS_NOT;
    if (port->cordon != CORDON_NONE || port->trial.left_port_down)
        return SUITS_LAST;
    if (may_lack_file && !suitability_is_warm(table, port, namespace, af_function))
        return SUITS_WITH_FILE;
    if (last_pod_runs)
        return SUITS_LATER;
    return suitability_is_reserved(port) || stays_with_tenant ? SUITS_OWN : SUITS_ANYONE;
}

enum suitability suitability_cutoff(const enum suitability *ports, size_t count, size_t size)
{
    enum suitability cutoff = SUITS_REQUIRED;

    for (size_t taken = 0; cutoff < SUITS_NOT; cutoff++) {
        for (size_t i = 0; i < count; i++)
            taken += ports[i] == cutoff;
        if (taken >= size)
            break;
    }
    return cutoff;
}
