#include "ledger.h"

#include <kubefpga/base/text.h>

#include <sys/param.h>

/* Or a cluster that makes a namespace for each job would have ever more series. */
static const double forget_after_ms = 7 * 24 * 3600e3;

static double ms_since_charged(const json_t *entry, int64_t now_ms)
{
    return MAX(0, (double)now_ms - json_number_value(JSON_AT(entry, "chargedUntilMs")));
}

static json_t *describe_hold(const struct port *port, int64_t now_ms)
{
    return json_pack("{s:o, s:o, s:o, s:I}", "namespace", json_string_lossy(port->owner.namespace),
                     "pod", json_string_lossy(port->owner.pod), "function",
                     json_string_lossy(port->grant.name), "chargedUntilMs", (json_int_t)now_ms);
}

/* The interval in which a pod comes is charged, and so makes up for the one in which it goes. */
static double ms_due(const json_t *before, const json_t *hold, int64_t now_ms)
{
    bool goes_on = json_equal(JSON_AT(before, "namespace"), JSON_AT(hold, "namespace")) &&
                   json_equal(JSON_AT(before, "pod"), JSON_AT(hold, "pod"));

    return goes_on ? ms_since_charged(before, now_ms) : LEDGER_INTERVAL_MS;
}

static void charge(json_t *totals, const json_t *hold, double seconds)
{
    AUTO_FREE char *key =
        xasprintf("%s/%s", JSON_TEXT_AT(hold, "namespace"), JSON_TEXT_AT(hold, "function"));
    json_t *total = json_deep_copy(hold);

    json_object_del(total, "pod");
    json_object_set_new(total, "seconds",
                        json_real(json_number_value(JSON_AT(totals, key, "seconds")) + seconds));
    json_object_set_new(totals, key, total);
}

json_t *ledger_advance(const json_t *ledger, const struct port_table *table, int64_t now_ms)
{
    json_t *holds = json_object();
    json_t *totals = json_object();
    const char *key;
    const json_t *total;

    json_object_foreach (JSON_AT(ledger, "totals"), key, total) {
        if (ms_since_charged(total, now_ms) < forget_after_ms)
            json_object_set_new(totals, key, json_deep_copy(total));
    }
    PORTS_EACH (port, table) {
        if (port->holder == HOLDER_FREE || !port->owner.namespace[0])
            continue;

        const json_t *before = JSON_AT(ledger, "holds", port->seen.id);
        json_auto_t *hold = describe_hold(port, now_ms);
        double due_ms = ms_due(before, hold, now_ms);

        /* A new agent takes a port for held until it hears that the pod has ended meanwhile. */
        if (due_ms > 2 * LEDGER_INTERVAL_MS && !port->owner_is_live) {
            json_object_set_new(holds, port->seen.id, json_deep_copy(before));
            continue;
        }
        charge(totals, hold, due_ms / 1e3);
        json_object_set(holds, port->seen.id, hold);
    }
    return json_pack("{s:o, s:o}", "holds", holds, "totals", totals);
}
