/* The status of a port's FpgaDevice. */
#include "rules.h"

#include <kubefpga/base/text.h>
#include <kubefpga/objects/condition.h>
#include <kubefpga/port/stored.h>

#include <inttypes.h>
#include <math.h>

enum {
    NOISE_CELSIUS = 2,
    NOISE_WATTS = 4,
};

static void set_text(json_t *object, const char *key, const char *text)
{
    if (text[0])
        json_object_set_new(object, key, json_string_lossy(text));
}

static void set_count(json_t *object, const char *key, int64_t count)
{
    if (count > 0)
        json_object_set_new(object, key, json_integer(count));
}

static void set_build(json_t *status, const char *key, const struct build *build)
{
    if (!build || !build->store_id[0])
        return;

    json_t *entry =
        json_pack("{s:s, s:s}", "storeId", build->store_id, "payloadSha256", build->payload_sha256);

    set_text(entry, "sha256", build->sha256);
    set_text(entry, "name", build->name);
    json_object_set_new(status, key, entry);
}

static json_t *describe_tried(const char *afu_id, const char *sha256)
{
    json_t *entry = json_pack("{s:s}", "afuId", afu_id);

    set_text(entry, "sha256", sha256);
    return entry;
}

static void set_trial(json_t *status, const struct port *port)
{
    const struct trial *trial = &port->trial;
    enum reason reason = reason_from_name(port->prepared.reason);

    if (trial->wanted.store_id[0] &&
        (reason == REASON_BITSTREAM_AWAITED || reason == REASON_BITSTREAM_UNTRIED))
        json_object_set_new(status, "wantsTrial",
                            describe_tried(trial->wanted.store_id, trial->wanted.sha256));
    if (trial->state == TRIAL_NONE)
        return;

    json_t *entry = describe_tried(trial->function.afu_id, trial->sha256);
    bool is_loading = port->job.has_trial && port->job.state == JOB_LOADING;

    set_text(entry, "id", trial->id);
    set_text(entry, "state", trial_state_name(is_loading ? TRIAL_LOADING : trial->state));
    set_text(entry, "message", trial->message);
    json_object_set_new(status, "trial", entry);
}

static json_t *describe_owner(const struct owner *owner)
{
    json_t *object = json_object();

    set_text(object, "namespace", owner->namespace);
    set_text(object, "pod", owner->pod);
    set_text(object, "uid", owner->uid);
    return object;
}

static json_t *describe_claim(const struct claim *claim)
{
    json_t *object = describe_owner(&claim->owner);

    json_object_set_new(object, "container", json_string_lossy(claim->container));
    if (claim->owner.resource_claim.uid[0])
        json_object_set_new(object, "resourceClaim",
                            json_pack("{s:o, s:o}", "name",
                                      json_string_lossy(claim->owner.resource_claim.name), "uid",
                                      json_string_lossy(claim->owner.resource_claim.uid)));
    json_object_set_new(object, "devices", device_list_to_json(claim->devices));
    set_text(object, "claimedAt", claim->claimed_at);
    return object;
}

static json_t *describe_sensor(struct fpga_reading reading, json_t *before, bool refresh, int noise)
{
    double change = fabs(reading.value - json_number_value(before));

    if (reading.known && (!before || (refresh && change > noise)))
        return json_integer(llround(reading.value));
    return json_incref(before);
}

static json_t *describe_errors(const struct fpga_port *seen, const json_t *before)
{
    json_auto_t *errors = json_object();

    for (size_t i = 0; i < seen->error_count; i++) {
        const struct fpga_register *reading = &seen->errors[i];
        const char *name = seen->errors[i].name;

        if (!reading->known)
            json_object_set(errors, name, json_object_get(before, name));
        else if (reading->bits)
            json_object_set_new(errors, name, json_sprintf("0x%" PRIx64, reading->bits));
    }
    return json_object_size(errors) > 0 ? STEAL(errors) : NULL;
}

/* Setting a key to NULL, as these do for what a card does not have, leaves it out. */
static void set_readings(json_t *status, const struct fpga_port *seen, const json_t *before,
                         bool refresh)
{
    const struct {
        const char *key;
        struct fpga_reading reading;
        int noise;
    } sensors[] = {
        { "temperatureCelsius", seen->celsius, NOISE_CELSIUS },
        { "temperatureWarningCelsius", seen->warning_celsius, 0 },
        { "temperatureCriticalCelsius", seen->critical_celsius, 0 },
        { "powerWatts", seen->watts, NOISE_WATTS },
    };

    for (size_t i = 0; i < ARRAY_SIZE(sensors); i++)
        json_object_set_new(status, sensors[i].key,
                            describe_sensor(sensors[i].reading, JSON_AT(before, sensors[i].key),
                                            refresh, sensors[i].noise));
    json_object_set_new(status, "throttled", seen->throttled ? json_true() : NULL);
    json_object_set_new(status, "errors", describe_errors(seen, JSON_AT(before, "errors")));
}

static void set_clocks(json_t *status, const struct port *port)
{
    const struct fpga_clocks clocks = port_clocks(port);

    if (clocks.low_khz > 0)
        json_object_set_new(status, "userClocks",
                            json_pack("{s:I, s:I}", "lowKhz", (json_int_t)clocks.low_khz, "highKhz",
                                      (json_int_t)clocks.high_khz));
}

static void set_hardware(json_t *status, const struct port *port, const json_t *before)
{
    static const char *const kept_while_missing[] = {
        "pciAddress", "cardId", "driver", "vendor", "shell", "serial", "interfaceId",
    };
    const struct fpga_port *seen = &port->seen;

    set_text(status, "id", seen->id);
    if (!port->present) {
        for (size_t i = 0; i < ARRAY_SIZE(kept_while_missing); i++)
            set_text(status, kept_while_missing[i], JSON_TEXT_AT(before, kept_while_missing[i]));
        set_count(status, "shellTimestamp", json_integer_value(JSON_AT(before, "shellTimestamp")));
        return;
    }
    set_text(status, "pciAddress", seen->pci_address);
    set_text(status, "cardId", seen->card.id);
    set_text(status, "driver", fpga_driver_name(seen->driver));
    set_text(status, "vendor", fpga_driver_vendor(seen->driver));
    set_text(status, "shell", seen->shell.name);
    set_count(status, "shellTimestamp", (int64_t)seen->shell.timestamp);
    set_text(status, "serial", seen->serial);
    set_count(status, "linkWidth", seen->link_width);
    set_count(status, "maxLinkWidth", seen->max_link_width);
    set_text(status, "interfaceId", seen->interface_id);
    set_text(status, "afuId", seen->afu_id);
    if (seen->numa_node >= 0)
        json_object_set_new(status, "numaNode", json_integer(seen->numa_node));
}

static void add_condition(json_t *conditions, const char *type, const struct verdict *verdict,
                          const json_t *before, int64_t wall_us)
{
    const struct condition condition = {
        .type = type,
        .holds = verdict->good,
        .reason = verdict->reason,
        .message = verdict->message,
    };

    if (verdict->reason)
        json_array_append_new(
            conditions, condition_to_json(&condition, JSON_AT(before, "conditions"), wall_us));
}

json_t *port_status(const struct port *port, const json_t *before, bool refresh_sensors,
                    int64_t wall_us)
{
    struct verdict health = port_health(port);
    struct verdict offered = cordon_describe_offer(port);
    struct verdict intact = port_intact(port);
    const struct card_memory *memory = &port->memory;
    json_t *conditions = json_array();
    json_t *status = json_pack("{s:b, s:I, s:o}", "healthy", health.good, "programCount",
                               (json_int_t)port->program_count, "conditions", conditions);

    set_hardware(status, port, before);
    if (port->present)
        set_readings(status, &port->seen, before, refresh_sensors);
    set_text(status, "mode", node_mode_name(port->mode));
    set_text(status, "resource", port_mode_is_guessed(port) ? "" : port->resource);
    set_build(status, "bitstream", port_loaded_build(port, port->seen.afu_id));
    set_clocks(status, port);
    set_build(status, "failedBitstream", &port->fault.build);
    if (port->fault.blames_file)
        json_object_set_new(JSON_AT(status, "failedBitstream"), "likelyCause", json_true());
    set_trial(status, port);
    set_text(status, "lastNamespace", port->last_namespace);
    set_text(status, "memoryUsedBy", memory->use.namespace);
    set_text(status, "reservedFor", memory->is_reserved ? memory->use.namespace : "");
    set_text(status, "reservedAt", memory_reserved_at(port));
    set_text(status, "moveRequestedAt", port->move.request);
    if (port->holder != HOLDER_FREE)
        json_object_set_new(status, "holder", describe_owner(&port->owner));
    if (port->holder >= HOLDER_CLAIMED)
        json_object_set_new(status, "claim", describe_claim(&port->claim));

    add_condition(conditions, "Healthy", &health, before, wall_us);
    add_condition(conditions, "Offered", &offered, before, wall_us);
    add_condition(conditions, "Prepared", &port->prepared, before, wall_us);
    add_condition(conditions, "Intact", &intact, before, wall_us);
    return status;
}
