/* Nothing here grants anything, so it may believe what the pod says of itself. */
#include "plugin.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>
#include <kubefpga/broker/reports.h>
#include <kubefpga/mapping/demand.h>

enum {
    /* For the watch to show a pod that kubelet knows already: about as long as a needless load. */
    POD_WAIT_MS = 2000,
    POD_POLL_MS = 2,
};

/* What is known of the container that kubelet is finding devices for. */
struct applicant {
    struct owner owner;
    char created_at[40];
    char near[64];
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
    const json_t *pod = arriving->unadmitted;
    AUTO(pod_demand_free) struct pod_demand *demand = pod_demand_from_json(pod);
    struct applicant applicant = { .owner = arriving->identity };
    const struct container_demand *container =
        find_unserved(demand, &applicant.owner, resource, view);
    struct resource_ids ids;

    TEXT_COPY(applicant.created_at, JSON_TEXT_AT(pod, "metadata", "creationTimestamp"));
    if (!container ||
        !kubelet_assignments_has_pod(&view->listed, applicant.owner.namespace,
                                     applicant.owner.pod) ||
        (oldest->owner.uid[0] && strcmp(oldest->created_at, applicant.created_at) <= 0))
        return;

    TEXT_COPY(applicant.near,
              JSON_TEXT_AT(pod, "metadata", "annotations", LOCALITY_NEAR_ANNOTATION));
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
    struct load_question question = {
        .afu_id = port->seen.afu_id,
        .namespace = table->reload_between_namespaces ? applicant->owner.namespace : NULL,
        .has_file = port->contents.file_identity[0],
    };

    for (size_t i = 0; i < applicant->function_count; i++) {
        TEXT_COPY(question.wanted.store_id, applicant->afu_ids[i]);
        if (contents_load_reason(&port->contents, &question) == LOAD_NOT_NEEDED)
            return (int)i;
    }
    return CHOICE_COLD;
}

/* False if kubelet names a device that is not ours. */
static bool describe_candidates(const struct deviceplugin *plugin,
                                const struct kubelet_choice *choice,
                                const struct applicant *applicant, enum locality_near near,
                                struct choice_candidate *candidates)
{
    AUTO_FREE const char **addresses = xcalloc(choice->available.count, sizeof *addresses);
    AUTO_PORT_TABLE struct port_table table = broker_copy_table(plugin->node->broker);

    for (size_t i = 0; i < choice->available.count; i++) {
        const struct port *port = port_find(&table, choice->available.ids[i]);

        if (!port)
            return false;
        addresses[i] = port->seen.pci_address;
        candidates[i].required =
            text_is_among(port->seen.id, choice->required.ids, choice->required.count);
        candidates[i].function = CHOICE_COLD;
        if (plugin->options.warm_placement) {
            candidates[i].function = find_warm_function(&table, port, applicant);
            /* A pool would only have to load its function again. */
            candidates[i].last_used = port->pool.function.name[0] ? INT64_MAX : port->last_held_ms;
        }
    }
    locality_place(plugin->node->locality, near, addresses, candidates, choice->available.count);
    return true;
}

void preference_choose(void *context, const struct kubelet_choice *choice, bool *chosen)
{
    const struct deviceplugin *plugin = context;
    struct applicant applicant = { 0 };
    AUTO_FREE struct choice_candidate *candidates =
        xcalloc(choice->available.count, sizeof *candidates);

    if (choice->size >= choice->available.count)
        return;
    find_applicant(plugin, choice->available.resource, &applicant);
    if (!describe_candidates(plugin, choice, &applicant, read_near(plugin, &applicant), candidates))
        return;

    const struct choice_request request = {
        .candidates = candidates,
        .candidate_count = choice->available.count,
        .size = choice->size,
        .units = applicant.units,
        .function_count = applicant.function_count,
    };
    choice_make(&request, chosen);
}
