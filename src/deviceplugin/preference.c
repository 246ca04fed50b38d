/* Nothing here grants anything, so it may believe what the pod says of itself. */
#include "plugin.h"
#include "suitability.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/broker/reports.h>

enum {
    /* For the watch to show a pod that kubelet knows already: about as long as a needless load. */
    POD_WAIT_MS = 2000,
    POD_POLL_MS = 2,
    ALLOCATE_WITHIN_MS = 3000, /* after our answer, or it is for another container */
};

/* What is known of the container that kubelet is finding devices for. */
struct applicant {
    struct owner owner;
    char created_at[40];
    char near[64];
    bool names_function; /* the resource does, as in mode af */
    char afu_ids[DEVICE_MAX_PER_CLAIM][RESOURCE_AFU_ID_SIZE];
    size_t units[DEVICE_MAX_PER_CLAIM];
    size_t function_count;
};

static bool has_devices(const struct kubelet_assignments *given, const struct owner *owner,
                        const char *container, const char *resource)
{
    for (size_t i = 0; i < given->count; i++) {
        const struct kubelet_assignment *item = &given->items[i];
        bool of_pod =
            text_equal(item->pod_uid, owner->uid) ||
            (text_equal(item->namespace, owner->namespace) && text_equal(item->pod, owner->pod));

        if (of_pod && text_equal(item->container, container) &&
            text_equal(item->resource, resource))
            return true;
    }
    return false;
}

/* Kubelet serves a pod's containers in order, so it is at the first that has no devices yet. */
static const struct container_demand *find_unserved(const struct pod_demand *demand,
                                                    const struct owner *owner, const char *resource,
                                                    const struct kubelet_view *view)
{
    for (size_t i = 0; i < demand->container_count; i++) {
        const struct container_demand *container = &demand->containers[i];

        for (unsigned request = 0; request < container->request_count; request++) {
            if (text_equal(container->requests[request].name, resource) &&
                !has_devices(&view->listed, owner, container->name, resource) &&
                !has_devices(&view->checkpointed, owner, container->name, resource))
                return container;
        }
    }
    return NULL;
}

static bool names_interface(const struct container_demand *container, unsigned number,
                            const char *interface_id)
{
    for (unsigned i = 0; i < container->variable_count; i++) {
        const struct demand_variable *variable = &container->variables[i];

        if (!variable->is_afu && variable->number == number)
            return text_equal(variable->value, interface_id);
    }
    return false;
}

static void add_functions(struct applicant *applicant, const struct container_demand *container,
                          const char *interface_id)
{
    for (unsigned i = 0; i < container->variable_count; i++) {
        const struct demand_variable *variable = &container->variables[i];
        size_t index = 0;

        if (!variable->is_afu || !names_interface(container, variable->number, interface_id))
            continue;
        while (index < applicant->function_count &&
               !text_equal(applicant->afu_ids[index], variable->value))
            index++;
        if (index == DEVICE_MAX_PER_CLAIM)
            return;
        if (index == applicant->function_count) {
            TEXT_COPY(applicant->afu_ids[index], variable->value);
            applicant->function_count++;
        }
        applicant->units[index]++;
    }
}

/* Replaces `oldest` if the pod is being admitted, needs this resource, and is older. */
static void consider_pod(const struct pod *arriving, const char *resource,
                         const struct kubelet_view *view, struct applicant *oldest)
{
    struct applicant applicant = { .owner = arriving->identity };
    const struct container_demand *container =
        find_unserved(arriving->unadmitted, &applicant.owner, resource, view);
    struct resource_ids ids;

    TEXT_COPY(applicant.created_at, arriving->created_at);
    if (!container ||
        !kubelet_assignments_has_pod(&view->listed, applicant.owner.namespace,
                                     applicant.owner.pod) ||
        (oldest->owner.uid[0] && strcmp(oldest->created_at, applicant.created_at) <= 0))
        return;

    TEXT_COPY(applicant.near, arriving->near);
    if (resource_parse(resource, &ids) && !ids.afu_id[0])
        add_functions(&applicant, container, ids.interface_id);
    *oldest = applicant;
}

static void find_applicant(const struct deviceplugin *plugin, const char *resource,
                           struct applicant *applicant)
{
    AUTO_KUBELET_VIEW struct kubelet_view view = kubelet_view_read(plugin);
    int64_t deadline = clock_monotonic_ms() + POD_WAIT_MS;

    /* Only kubelet's list tells the pod that it is admitting from those that it has yet to see. */
    if (!view.list_answered)
        return;
    do {
        AUTO_ITEMS struct kube_items arriving = pods_unadmitted(plugin->pods);

        for (size_t i = 0; i < arriving.count; i++)
            consider_pod(arriving.items[i], resource, &view, applicant);
    } while (!applicant->owner.uid[0] && clock_monotonic_ms() < deadline &&
             !stop_wait(plugin->node->stop, POD_POLL_MS));
}

static enum locality_near read_near(const struct deviceplugin *plugin,
                                    const struct applicant *applicant)
{
    const struct kube_subject pod = reports_pod(&applicant->owner);
    enum locality_near near = LOCALITY_NEAR_NOTHING;

    if (locality_parse_near(applicant->near, &near))
        return near;
    kube_events_record(plugin->node->events, &pod, KUBE_EVENT_WARNING, "InvalidNear",
                       "Ignoring " LOCALITY_NEAR_ANNOTATION "=%s: use nic or gpu", applicant->near);
    return LOCALITY_NEAR_NOTHING;
}

static int find_warm_function(const struct port_table *table, const struct port *port,
                              const struct applicant *applicant)
{
    for (size_t i = 0; i < applicant->function_count; i++) {
        if (suitability_is_warm(table, port, applicant->owner.namespace, applicant->afu_ids[i]))
            return (int)i;
    }
    return CHOICE_COLD;
}

/* False if kubelet names a device that is not ours. */
static bool judge_ports(const struct port_table *table, const struct kubelet_choice *choice,
                        const struct applicant *applicant, enum suitability *suits)
{
    for (size_t i = 0; i < choice->available.count; i++) {
        const struct port *port = port_find(table, choice->available.ids[i]);

        if (!port)
            return false;
        if (text_is_among(port->seen.id, choice->required.ids, choice->required.count))
            suits[i] = SUITS_REQUIRED;
        else
            suits[i] = suitability_judge(table, port, applicant->owner.namespace,
                                         applicant->names_function ? applicant->afu_ids[0] : "",
                                         holder_outstays(port, applicant->owner.uid));
    }
    return true;
}

static struct choice_candidate describe_candidate(const struct deviceplugin *plugin,
                                                  const struct port_table *table,
                                                  const struct port *port,
                                                  const struct applicant *applicant)
{
    if (!plugin->options.warm_placement)
        return (struct choice_candidate){ .function = CHOICE_COLD };
    return (struct choice_candidate){
        .function = find_warm_function(table, port, applicant),
        /* A pool would only have to load its function again. */
        .last_used = port->pool.function.name[0] ? INT64_MAX : port->last_held_ms,
    };
}

/* Suitability settles which ports compete, and the topology chooses among those. */
static void choose(const struct deviceplugin *plugin, const struct kubelet_choice *choice,
                   const struct applicant *applicant, bool *chosen)
{
    size_t available = choice->available.count;
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(plugin->node->broker);
    AUTO_FREE enum suitability *suits = xcalloc(available, sizeof *suits);
    AUTO_FREE struct choice_candidate *candidates = xcalloc(available, sizeof *candidates);
    AUTO_FREE const char **addresses = xcalloc(available, sizeof *addresses);
    AUTO_FREE bool *winners = xcalloc(available, sizeof *winners);
    struct choice_request request = {
        .candidates = candidates,
        .size = choice->size,
        .units = applicant->units,
        .function_count = applicant->function_count,
    };

    if (!judge_ports(&table, choice, applicant, suits))
        return;

    enum suitability cutoff = suitability_cutoff(suits, available, choice->size);
    for (size_t i = 0; i < available; i++) {
        const struct port *port = port_find(&table, choice->available.ids[i]);

        if (suits[i] > cutoff)
            continue;
        addresses[request.candidate_count] = port->seen.pci_address;
        candidates[request.candidate_count] = describe_candidate(plugin, &table, port, applicant);
        candidates[request.candidate_count++].required = suits[i] < cutoff;
    }
    locality_place(plugin->node->locality, read_near(plugin, applicant), addresses, candidates,
                   request.candidate_count);
    choice_make(&request, winners);
    for (size_t i = 0, next = 0; i < available; i++)
        chosen[i] = suits[i] <= cutoff && winners[next++];
}

static bool has_reserved_card(const struct deviceplugin *plugin)
{
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(plugin->node->broker);

    PORTS_EACH (port, &table) {
        if (suitability_is_reserved(port))
            return true;
    }
    return false;
}

static void expect(struct deviceplugin *plugin, const char *resource, const char *namespace)
{
    LOCK_SCOPE(&plugin->lock);
    TEXT_COPY(plugin->expected.resource, resource);
    TEXT_COPY(plugin->expected.namespace, namespace);
    plugin->expected.until_ms = clock_monotonic_ms() + ALLOCATE_WITHIN_MS;
}

void preference_choose(void *context, const struct kubelet_choice *choice, bool *chosen)
{
    struct deviceplugin *plugin = context;
    const char *resource = choice->available.resource;
    bool has_choice = choice->size < choice->available.count;
    struct applicant applicant = { 0 };
    struct resource_ids ids;

    if (has_choice || has_reserved_card(plugin))
        find_applicant(plugin, resource, &applicant);
    if (resource_parse(resource, &ids) && ids.afu_id[0]) {
        applicant.names_function = true;
        TEXT_COPY(applicant.afu_ids[0], ids.afu_id);
        applicant.units[0] = choice->size;
        applicant.function_count = 1;
    }
    if (has_choice)
        choose(plugin, choice, &applicant, chosen);
    expect(plugin, resource, applicant.owner.namespace);
}

static struct expected_allocation take_expected(struct deviceplugin *plugin)
{
    LOCK_SCOPE(&plugin->lock);
    struct expected_allocation expected = plugin->expected;

    plugin->expected = (struct expected_allocation){ 0 };
    return expected;
}

int preference_check_allocation(struct deviceplugin *plugin, const struct port_request *request,
                                struct error *err)
{
    struct expected_allocation expected = take_expected(plugin);
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(plugin->node->broker);

    if (!expected.namespace[0] || !text_equal(expected.resource, request->resource) ||
        clock_monotonic_ms() > expected.until_ms)
        return 0;
    PORTS_EACH (port, &table) {
        /* Memory that can be cleared is worth waiting for. */
        if (port_is_requested(&table, port, request) &&
            port->seen.memory == FPGA_MEMORY_UNCLEARABLE &&
            port_check_namespace(&table, port, expected.namespace, err) < 0)
            return error_wrap(err, "FPGA device %s", port->seen.id);
    }
    return 0;
}
