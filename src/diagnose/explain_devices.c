/* Whether those nodes' devices are free, or which of them the pod has got. */
#include "advice.h"
#include "explain_search.h"

#include <kubefpga/mapping/steering.h>

#include <sys/param.h>

struct tally {
    unsigned free;
    unsigned open;   /* to the pod, whether free or held */
    unsigned usable; /* by some pod */
    unsigned present;
};

struct stock {
    struct tally most; /* that one node has, since a pod's devices must all be on one */
    struct listing holders;
    struct listing reserved;
    const struct device *to_release; /* one of those, idle if any is */
    struct troubles troubles;
    struct troubles fileless;
};

/* A reservation without a time ends with the pods that are on the card. */
static bool stays_with_another(const struct device *device, const char *namespace)
{
    return !device_admits(device, namespace) && device->reserved_at[0];
}

/* A function of the pod for whose file the controller has barred the port's node, or NULL. */
static const json_t *barring_function(const struct explanation *work,
                                      const struct inventory_port *port)
{
    JSON_EACH (function, work->functions) {
        const char *interface_id = JSON_TEXT_AT(function, "interfaceId");
        const struct steering_file file = steering_file_of(
            JSON_TEXT_AT(function, "afuId"), json_string_value(JSON_AT(function, "bitstream")));
        const json_t *labels = JSON_AT(port->node, "metadata", "labels");

        if (JSON_AT(labels, steering_draining_label(interface_id, file.id).text) ||
            text_equal(JSON_TEXT_AT(labels, steering_nofile_label(interface_id, file.id).text),
                       STEERING_BARRED))
            return function;
    }
    return NULL;
}

static void note_missing_file(struct troubles *fileless, const struct explanation *work,
                              const struct device *device, const json_t *function)
{
    const char *name;
    const struct bitstream_report *delivery = explain_find_delivery(
        work, device, JSON_TEXT_AT(function, "afuId"), JSON_TEXT_AT(function, "bitstream"), &name);

    if (delivery && delivery->failure)
        troubles_add(fileless, advice_on_delivery(delivery->failure->reason),
                     "%s (Bitstream %s: %s)", device->node, name, delivery->failure->message);
    else
        troubles_add(fileless, ADVICE_ON_MISSING_FILE, "%s (%s)", device->node,
                     JSON_TEXT_AT(function, "name"));
}

static void note_obstacle(struct stock *stock, const struct explanation *work,
                          const struct inventory_port *port)
{
    const char *namespace = work->namespace;
    const json_t *lacking = barring_function(work, port);
    const struct device *device = port->device;

    if (!device_state_serves(port->unit.state)) {
        troubles_add_port(&stock->troubles, port);
    } else if (lacking) {
        note_missing_file(&stock->fileless, work, device, lacking);
    } else if (stays_with_another(device, namespace)) {
        listing_add(&stock->reserved, "%s (for %s)", device->name, device->reserved_for);
        if (!stock->to_release || !port->unit.held)
            stock->to_release = device;
    } else if (device->holder.pod[0]) {
        listing_add(&stock->holders, "%s/%s", device->holder.namespace, device->holder.pod);
    } else if (port->unit.held) {
        listing_add(&stock->holders, "a pod that is starting on %s", device->node);
    } else if (!device_admits(device, namespace)) {
        listing_add(&stock->holders, "a pod of %s that shares the memory of %s",
                    device->reserved_for, device->name);
    }
}

static void take_stock(const struct search *search, struct stock *stock)
{
    const char *namespace = search->work->namespace;
    struct tally here = { 0 };

    for (size_t i = 0; i < search->count; i++) {
        const struct inventory_port *port = search->ports[i];
        bool serves = device_state_serves(port->unit.state);
        bool open = serves && !barring_function(search->work, port) &&
                    !stays_with_another(port->device, namespace);

        if (i > 0 && !text_equal(port->device->node, search->ports[i - 1]->device->node))
            here = (struct tally){ 0 };
        here.present++;
        here.usable += serves;
        here.open += open;
        here.free += open && !port->unit.held && device_admits(port->device, namespace);
        stock->most.present = MAX(stock->most.present, here.present);
        stock->most.usable = MAX(stock->most.usable, here.usable);
        stock->most.open = MAX(stock->most.open, here.open);
        stock->most.free = MAX(stock->most.free, here.free);
        note_obstacle(stock, search->work, port);
    }
}

/* What would keep the pod waiting even if all others ended is a failure, the rest a warning. */
static void report_shortage(const struct search *search, struct stock *stock)
{
    struct report *report = search->work->report;
    unsigned count = search->need->count;
    enum finding_status closed = stock->most.open < count ? FINDING_FAILED : FINDING_WARNING;

    troubles_report(&stock->troubles, report,
                    stock->most.usable < count ? FINDING_FAILED : FINDING_WARNING,
                    "unhealthy or withheld");
    troubles_report(&stock->fileless, report, closed, "passed over for want of the file");
    if (stock->to_release) {
        AUTO_FREE char *fix = advice_on_reservation(stock->to_release);

        report_add(report, closed, "reserved, since their memory has another namespace's data: %s",
                   listing_text(&stock->reserved));
        report_fix(report, "%s", fix);
    }
    if (stock->most.open >= count) {
        report_add(
            report, FINDING_FAILED, "%s needs %u, and no node has more than %u free; busy with %s",
            search->need->mapping->name, count, stock->most.free, listing_text(&stock->holders));
        report_fix(report, "wait for one of those pods to end, or delete it");
    }
}

/* Whether no node outside a sample could change what is said of this stock. */
static bool is_certain(const struct explain_sample *sample, struct tally most, unsigned count)
{
    return most.free >= count || !sample->lacks_fitting ||
           (!sample->lacks_free && most.open >= count);
}

static void report_stock(struct explanation *work, const struct search *search)
{
    struct report *report = work->report;
    size_t first = report->count;
    const char *name = search->need->mapping->name;
    unsigned count = search->need->count;
    struct stock stock = { 0 };

    take_stock(search, &stock);
    if (stock.most.free >= count) {
        report_add(report, FINDING_OK, "%s needs %u, and a node has %u free", name, count,
                   stock.most.free);
    } else if (stock.most.present < count) {
        report_add(report, FINDING_FAILED, "%s needs %u on one node, and none has more than %u",
                   name, count, stock.most.present);
        report_fix(report, "ask for fewer, or spread the work over several pods");
    } else {
        report_shortage(search, &stock);
    }
    if (!is_certain(&work->snapshot->sample, stock.most, count))
        search_doubt(work, search->need, first);
    listing_release(&stock.holders);
    listing_release(&stock.reserved);
    troubles_release(&stock.troubles);
    troubles_release(&stock.fileless);
}

static void report_turned_away(const struct explanation *work)
{
    const char *message = JSON_TEXT_AT(work->pod, "status", "message");
    const char *sentence;

    report_add(work->report, FINDING_FAILED, "kubelet could not give it its devices: %s", message);
    if (reason_find(message, &sentence) == REASON_CARD_RESERVED) {
        AUTO_FREE char *release = advice_on_reservation(NULL);

        report_fix(work->report, "create the pod again; if no other card is free, then %s",
                   release);
    } else {
        report_fix(work->report, "create the pod again, since kubelet never retries this");
    }
}

static void report_given_devices(const struct explanation *work)
{
    AUTO_LISTING struct listing given = { 0 };

    INVENTORY_EACH (port, work->inventory) {
        if (explain_pod_holds(work, port))
            listing_add(&given, "%s%s%s", port->device->id,
                        port->details.emulated ? " (emulated)" : "",
                        port->state == DEVICE_CORDONED ? " (cordoned)" : "");
    }
    if (text_equal(JSON_TEXT_AT(work->pod, "status", "reason"), "UnexpectedAdmissionError")) {
        report_turned_away(work);
    } else if (!explain_devices_were_read(work)) {
        return;
    } else if (listing_count(&given) > 0) {
        report_add(work->report, FINDING_OK, "it holds %s", listing_text(&given));
    } else if (work->started || reading_pod_has_ended(work->pod)) {
        report_add(work->report, FINDING_OK, "it holds none any more");
    } else {
        report_add(work->report, FINDING_WAITING, "kubelet has not given it a device yet");
    }
}

void explain_devices(struct explanation *work)
{
    if (explain_claims_hold_back(work))
        return;
    if (work->node[0]) {
        report_given_devices(work);
        return;
    }

    bool were_read = explain_devices_were_read(work);
    for (size_t i = 0; were_read && i < work->need_count; i++) {
        AUTO_SEARCH struct search search = search_devices(work, &work->needs[i]);

        if (work->needs[i].mapping->build_count > 0 && search.furthest == HURDLES_PASSED)
            report_stock(work, &search);
    }
    explain_scheduler(work);
}
