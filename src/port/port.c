/* Questions about ports. Nothing here changes one. */
#include "rules.h"

#include <kubefpga/base/text.h>

#include <stdarg.h>
#include <stdio.h>

struct port_table port_table_copy(const struct port_table *table)
{
    struct port_table copy = *table;

    copy.ports = xreallocarray(NULL, table->count + 1, sizeof *copy.ports);
    for (size_t i = 0; i < table->count; i++)
        copy.ports[i] = table->ports[i];
    return copy;
}

void port_table_release(struct port_table *table)
{
    free(table->ports);
}

struct port *port_find(const struct port_table *table, const char *id)
{
    PORTS_EACH (port, table) {
        if (text_equal(port->seen.id, id))
            return port;
    }
    return NULL;
}

struct port *port_ensure(struct port_table *table, const char *id)
{
    struct port *port = port_find(table, id);

    if (port)
        return port;
    table->holders_known = false;
    table->ports = xreallocarray(table->ports, table->count + 1, sizeof *port);
    port = &table->ports[table->count++];
    for (; port > table->ports && strcmp(port[-1].seen.id, id) > 0; port--)
        *port = port[-1];

    AUTO_FREE char *object_name = device_object_name(table->node_name, id);
    *port = (struct port){ .seen.numa_node = -1 };
    TEXT_COPY(port->seen.id, id);
    TEXT_COPY(port->object_name, object_name);
    /* Until a scan has found it, the PCI address in its ID is all that ties it to a card. */
    TEXT_COPY(port->seen.card.id, id);
    *strchrnul(port->seen.card.id, '-') = '\0';
    return port;
}

bool port_shares_card(const struct port *port, const struct port *other)
{
    const char *card = port->seen.card.id;

    return port == other || (card[0] && text_equal(card, other->seen.card.id));
}

bool any_of_card(const struct port_table *table, const struct port *port,
                 bool (*holds)(const struct port *))
{
    CARD_EACH (other, table, port) {
        if (holds(other))
            return true;
    }
    return false;
}

bool port_matters(const struct port *port)
{
    return port->present || port->holder != HOLDER_FREE;
}

bool port_is_given_out(const struct port *port)
{
    return node_mode_traits(port->mode).by_claims
               ? port_may_be_prepared(port) && port_has_started(port)
               : port->holder != HOLDER_FREE;
}

bool port_is_preparing(const struct port *port)
{
    return port->job.state != JOB_NONE && port->job.state != JOB_PROBING;
}

bool port_has_started(const struct port *port)
{
    return port->started_uid[0] && text_equal(port->claim.owner.uid, port->started_uid);
}

bool port_may_be_prepared(const struct port *port)
{
    return port->claim.owner.resource_claim.uid[0] && port->watch.state >= WATCH_RUNNING;
}

bool port_gives_card(const struct port *port)
{
    const struct mode_traits traits = node_mode_traits(port->mode);

    return traits.whole_card ||
           (traits.by_claims && port->holder >= HOLDER_GRANTED && !port->grant.afu_id[0]);
}

bool port_is_under_whole_card(const struct port_table *table, const struct port *port)
{
    CARD_EACH (other, table, port) {
        if (other->holder != HOLDER_FREE && port_gives_card(other) &&
            !text_equal(other->owner.uid, port->owner.uid))
            return true;
    }
    return false;
}

bool port_lacks_iommu(const struct port_table *table, const struct port *port)
{
    return port->present && fpga_iommu_problem(port->seen.iommu) && !table->allow_without_iommu;
}

bool port_is_withheld(const struct port_table *table, const struct port *port)
{
    return port->offer == OFFER_WITHHELD || port_lacks_iommu(table, port);
}

const struct port *port_representative(const struct port_table *table, const struct port *port)
{
    for (const struct port *first = table->ports; first != port; first++) {
        if (first->resource[0] && port_shares_card(port, first) &&
            node_mode_traits(first->mode).whole_card)
            return first;
    }
    return port;
}

bool port_is_requested(const struct port_table *table, const struct port *port,
                       const struct port_request *request)
{
    const char *id = port_representative(table, port)->seen.id;

    for (size_t i = 0; i < request->count; i++) {
        if (text_equal(request->ids[i], id))
            return port_matters(port);
    }
    return false;
}

void port_name_nodes(const struct port *port, char names[sizeof port->reserved_nodes])
{
    const struct fpga_port *seen = &port->seen;
    AUTO_BUFFER struct buffer text = { 0 };

    buffer_printf(&text, "%s", seen->name);
    for (size_t i = 0; i < seen->function_count; i++)
        buffer_printf(&text, "%s%d", i == 0 ? " with groups " : ", ", seen->functions[i].group);
    if (port_gives_card(port) && !seen->hides_function && !seen->holder_can_load)
        buffer_printf(&text, " and %s", seen->card.name);
    text_copy(names, sizeof port->reserved_nodes, buffer_text(&text));
}

bool port_mode_is_guessed(const struct port *port)
{
    const struct mode_traits traits = node_mode_traits(port->mode);

    return port->holder != HOLDER_FREE && !port->reserved_nodes[0] &&
           port->mode != NODE_MODE_NONE && !traits.names_function && !traits.by_claims;
}

bool port_mode_is_in_doubt(const struct port_table *table, const struct port *port)
{
    return port->mode == NODE_MODE_NONE ||
           (port_mode_is_guessed(port) && port->mode != table->mode);
}

struct resource_name port_name_in_mode(const struct port *port, enum node_mode mode,
                                       const char *function)
{
    const char *interface_id = port->seen.interface_id;
    bool names_function = node_mode_traits(mode).names_function;

    if (!interface_id[0] || (names_function && !function[0]))
        return (struct resource_name){ "" };
    /* One claim may have ports of several interfaces. */
    if (node_mode_traits(mode).by_claims)
        return (struct resource_name){ DRA_DRIVER };
    if (port->seen.needs_claims)
        return (struct resource_name){ "" };
    return names_function ? resource_af_name(interface_id, function)
                          : resource_region_name(interface_id);
}

bool port_is_listed(const struct port_table *table, const struct port *port)
{
    bool available = port->present && !port_is_withheld(table, port);

    return port->resource[0] && (available || port->holder != HOLDER_FREE) &&
           port_representative(table, port) == port;
}

bool port_is_usable(const struct port_table *table, const struct port *device)
{
    PORTS_EACH (port, table) {
        if (!port_matters(port) || port_representative(table, port) != device)
            continue;

        /* After a reboot only its FpgaDevice knows of a cordon. */
        if (port->cordon == CORDON_IN_FORCE || !port->object_uid[0])
            return false;

        struct resource_name name =
            port_name_in_mode(port, port->mode, trial_offered_function(port));
        bool will_work = port_health(port).good || (trial_awaits_recovery(table, port) &&
                                                    !node_mode_traits(port->mode).by_claims);

        if (!will_work || !text_equal(name.text, port->resource) ||
            port_mode_is_in_doubt(table, port) || port_lacks_iommu(table, port))
            return false;
    }
    return true;
}

int port_blame_last_pod(const struct port *port, struct error *err)
{
    return error_set_code(err, REASON_PORT_IN_USE,
                          "the last pod on FPGA device %s still runs, as after a forced deletion; "
                          "the container starts once that pod has ended",
                          port->seen.id);
}

struct verdict verdict_against(const char *reason, const char *format, ...)
{
    struct verdict verdict = { .reason = reason };
    va_list args;

    va_start(args, format);
    vsnprintf(verdict.message, sizeof verdict.message, format, args);
    va_end(args);
    return verdict;
}

static struct verdict judge_health(const struct port *port)
{
    if (!port->present)
        return verdict_against("Missing", "the port is not in sysfs; if its card was removed for "
                                          "good, delete this FpgaDevice");
    if (port->fault.message[0])
        return verdict_against("LoadFailed", "%s", port->fault.message);
    /* A load of ours that has just failed is about to say why. */
    if (!port->seen.healthy && !(port->seen.needs_reset && port->job.state == JOB_LOADING))
        return verdict_against("Faulty", "%s", port->seen.reason);
    if (port->hidden.failure[0])
        return verdict_against("Faulty", "%s", port->hidden.failure);
    if (port->stuck)
        return verdict_against("Faulty",
                               "the port has been disabled for over a minute, as after a failed "
                               "load; the card needs a reset (" FPGA_RESET_COMMAND ")",
                               port->seen.card.id);
    return (struct verdict){ .good = true, .reason = "Working" };
}

struct verdict port_health(const struct port *port)
{
    return reset_describe(port, judge_health(port));
}

bool port_may_be_set_up(const struct port *port)
{
    return port->cordon == CORDON_NONE && port->offer != OFFER_WITHHELD &&
           port->job.state == JOB_NONE;
}

/* A container need not have its groups open, and would be left with nodes that lead nowhere. */
bool port_may_lose_functions(const struct port_table *table, const struct port *port)
{
    return table->holders_known && (!port_is_given_out(port) || port->holder_is_waiting);
}

bool claim_equal(const struct claim *a, const struct claim *b)
{
    return text_equal(a->owner.uid, b->owner.uid) && text_equal(a->container, b->container) &&
           text_equal(a->owner.resource_claim.uid, b->owner.resource_claim.uid) &&
           text_equal(a->devices, b->devices);
}

static const struct build *believed_build(const struct contents *contents, const char *afu_id)
{
    bool believed = contents->state == CONTENTS_LOADED && text_equal(contents->afu_id, afu_id);

    return believed ? &contents->build : NULL;
}

const struct build *port_loaded_build(const struct port *port, const char *afu_id)
{
    return port->job.state == JOB_LOADING ? NULL : believed_build(&port->contents, afu_id);
}

struct fpga_clocks port_clocks(const struct port *port)
{
    return port_loaded_build(port, port->seen.afu_id) ? port->contents.clocks
                                                      : (struct fpga_clocks){ 0 };
}

const char *port_function(const struct port *port)
{
    const struct build *held = believed_build(&port->contents, port->seen.afu_id);

    return held ? held->store_id : port->seen.afu_id;
}

const char *port_granted_function(const struct port *port)
{
    const struct build *loaded = &port->contents.build;
    bool is_for_grant = port->grant.bitstream[0] && text_equal(loaded->name, port->grant.bitstream);

    return is_for_grant ? loaded->store_id : port->grant.afu_id;
}

enum load_reason contents_load_reason(const struct contents *contents,
                                      const struct load_question *question)
{
    const struct build *held = believed_build(contents, question->afu_id);
    const struct build *wanted = &question->wanted;

    /* With no record, sysfs can vouch for a GBS but not for an AOCX, whose ID is a hash. */
    if (!text_equal(held ? held->store_id : question->afu_id, wanted->store_id))
        return LOAD_OTHER_FUNCTION;
    if (contents->state == CONTENTS_UNKNOWN)
        return LOAD_UNTRUSTED;
    if (held && wanted->payload_sha256[0] &&
        !text_equal(held->payload_sha256, wanted->payload_sha256))
        return LOAD_REBUILT;
    if (question->namespace && contents->tenant[0] &&
        !text_equal(contents->tenant, question->namespace))
        return LOAD_OTHER_NAMESPACE;
    /* A card that was loaded by hand may have no file, and must work all the same. */
    if (!held && (question->has_file || question->build_matters))
        return LOAD_UNKNOWN_BUILD;
    return LOAD_NOT_NEEDED;
}

const char *load_reason_text(enum load_reason reason)
{
    static const char *const texts[] = {
        [LOAD_NOT_NEEDED] = "it was asked for",
        [LOAD_OTHER_FUNCTION] = "the port held another function",
        [LOAD_REBUILT] = "the store has a new build of it",
        [LOAD_OTHER_NAMESPACE] = "another namespace had used the port",
        [LOAD_UNKNOWN_BUILD] = "it was not known which build the port held",
        [LOAD_UNTRUSTED] = "the port's contents were not known",
        [LOAD_CLEARED] = "clearing the card's memory replaces its function",
    };

    return texts[reason];
}
