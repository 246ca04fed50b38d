#include "service.h"

#include <kubefpga/base/text.h>

enum {
    CHOICE_TO_ALLOCATE_MS = 1000, /* at most, from our preference to kubelet's Allocate */
    ALLOCATE_TO_RECORD_MS = 100,  /* for kubelet to record the devices once we have answered */
};

/* Everything in the message is on the heap, as if it had been unpacked, and is freed that way. */
struct kubelet_allocation {
    Plugin__Allocation *message;
};

void kubelet_allocation_add_variable(struct kubelet_allocation *allocation, const char *name,
                                     const char *value)
{
    Plugin__Variable *variable =
        GRPC_ADD_MESSAGE(allocation->message, variables, &plugin__variable__descriptor);

    variable->name = xstrdup(name);
    variable->value = xstrdup(value);
}

void kubelet_allocation_add_node(struct kubelet_allocation *allocation, const char *host_path,
                                 const char *container_path)
{
    Plugin__DeviceNode *node =
        GRPC_ADD_MESSAGE(allocation->message, nodes, &plugin__device_node__descriptor);

    node->host_path = xstrdup(host_path);
    node->container_path = xstrdup(container_path);
    node->permissions = xstrdup("rw");
}

void kubelet_allocation_add_read_only_mount(struct kubelet_allocation *allocation,
                                            const char *host_path, const char *container_path)
{
    Plugin__Mount *mount =
        GRPC_ADD_MESSAGE(allocation->message, mounts, &plugin__mount__descriptor);

    mount->host_path = xstrdup(host_path);
    mount->container_path = xstrdup(container_path);
    mount->read_only = true;
}

Plugin__Options service_options(void)
{
    Plugin__Options options = PLUGIN__OPTIONS__INIT;

    options.pre_start_required = true;
    options.has_preferred_allocation = true;
    return options;
}

static struct kubelet_request describe_request(const struct service *service, char *const *ids,
                                               size_t count)
{
    return (struct kubelet_request){ service->resource, (const char *const *)ids, count,
                                     grpc_server_caller() };
}

static int handle_options(void *context, const ProtobufCMessage *message, struct buffer *response,
                          struct error *err)
{
    Plugin__Options options = service_options();

    (void)context, (void)message, (void)err;
    grpc_frame(&options.base, response);
    return 0;
}

static void add_preferred(const struct service *service, const Plugin__Choice *wanted,
                          Plugin__DeviceIds *preferred)
{
    const struct kubelet_choice choice = {
        .available = describe_request(service, wanted->available, wanted->n_available),
        .required = describe_request(service, wanted->required, wanted->n_required),
        .size = (size_t)wanted->size,
    };
    AUTO_FREE bool *chosen = xcalloc(wanted->n_available, sizeof *chosen);

    service->handlers->prefer(service->handlers->context, &choice, chosen);
    preferred->ids = xcalloc(wanted->n_available, sizeof *preferred->ids);
    for (size_t i = 0; i < wanted->n_available; i++) {
        if (chosen[i])
            preferred->ids[preferred->n_ids++] = xstrdup(wanted->available[i]);
    }
}

static int handle_preference(void *context, const ProtobufCMessage *message,
                             struct buffer *response, struct error *err)
{
    const struct service *service = context;
    const Plugin__PreferenceRequest *wanted = (const Plugin__PreferenceRequest *)message;
    Plugin__PreferenceResponse *answer = grpc_message_new(&plugin__preference_response__descriptor);
    AUTO(grpc_message_free) ProtobufCMessage *owned = &answer->base;

    (void)err;
    /* Kubelet serves one container at a time, so it has recorded the last one's devices. */
    list_gate_end_delay(service->gate);
    for (size_t i = 0; i < wanted->n_containers; i++)
        add_preferred(service, wanted->containers[i],
                      GRPC_ADD_MESSAGE(answer, containers, &plugin__device_ids__descriptor));
    /* With this answer it chooses devices, and only then calls Allocate. */
    list_gate_close(service->gate);
    list_gate_open_after(service->gate, CHOICE_TO_ALLOCATE_MS);
    grpc_frame(owned, response);
    return 0;
}

static int handle_allocate(void *context, const ProtobufCMessage *message, struct buffer *response,
                           struct error *err)
{
    const struct service *service = context;
    const Plugin__AllocateRequest *wanted = (const Plugin__AllocateRequest *)message;
    Plugin__AllocateResponse *answer = grpc_message_new(&plugin__allocate_response__descriptor);
    AUTO(grpc_message_free) ProtobufCMessage *owned = &answer->base;
    int result = 0;

    list_gate_close(service->gate);
    for (size_t i = 0; i < wanted->n_containers && result == 0; i++) {
        const Plugin__DeviceIds *devices = wanted->containers[i];
        struct kubelet_request request = describe_request(service, devices->ids, devices->n_ids);
        struct kubelet_allocation allocation = {
            .message = GRPC_ADD_MESSAGE(answer, containers, &plugin__allocation__descriptor),
        };

        result =
            service->handlers->allocate(service->handlers->context, &request, &allocation, err);
    }
    list_gate_open_after(service->gate, ALLOCATE_TO_RECORD_MS);
    if (result == 0)
        grpc_frame(owned, response);
    return result;
}

static int handle_pre_start(void *context, const ProtobufCMessage *message, struct buffer *response,
                            struct error *err)
{
    const struct service *service = context;
    const Plugin__DeviceIds *devices = (const Plugin__DeviceIds *)message;
    struct kubelet_request request = describe_request(service, devices->ids, devices->n_ids);
    Plugin__Empty answer = PLUGIN__EMPTY__INIT;

    if (service->handlers->pre_start(service->handlers->context, &request, err) < 0)
        return -1;
    grpc_frame(&answer.base, response);
    return 0;
}

static const struct grpc_method methods[] = {
    { "/v1beta1.DevicePlugin/GetDevicePluginOptions", &plugin__empty__descriptor, handle_options },
    { "/v1beta1.DevicePlugin/ListAndWatch", &plugin__empty__descriptor, NULL },
    { "/v1beta1.DevicePlugin/GetPreferredAllocation", &plugin__preference_request__descriptor,
      handle_preference },
    { "/v1beta1.DevicePlugin/Allocate", &plugin__allocate_request__descriptor, handle_allocate },
    { "/v1beta1.DevicePlugin/PreStartContainer", &plugin__device_ids__descriptor,
      handle_pre_start },
    { 0 },
};

static void add_device(Plugin__DeviceList *list, const struct kubelet_device *device)
{
    Plugin__Device *listed = GRPC_ADD_MESSAGE(list, devices, &plugin__device__descriptor);

    listed->id = xstrdup(device->id);
    listed->health = xstrdup(device->healthy ? "Healthy" : "Unhealthy");
    if (device->numa_node < 0)
        return;
    listed->topology = grpc_message_new(&plugin__topology__descriptor);

    Plugin__NumaNode *node =
        GRPC_ADD_MESSAGE(listed->topology, nodes, &plugin__numa_node__descriptor);
    node->id = device->numa_node;
}

size_t service_publish(const struct service *service, const struct kubelet_device *devices,
                       size_t count)
{
    Plugin__DeviceList *list = grpc_message_new(&plugin__device_list__descriptor);
    AUTO(grpc_message_free) ProtobufCMessage *owned = &list->base;

    for (size_t i = 0; i < count; i++) {
        if (text_equal(devices[i].resource, service->resource))
            add_device(list, &devices[i]);
    }
    grpc_server_publish(service->server, owned);
    return list->n_devices;
}

void service_start(struct service *service, const char *resource,
                   const struct kubelet_handlers *handlers, struct list_gate *gate)
{
    *service =
        (struct service){ .resource = xstrdup(resource), .handlers = handlers, .gate = gate };
    service->server = grpc_server_start(methods, service);
}

void service_stop(struct service *service)
{
    grpc_server_stop(service->server);
    free(service->resource);
}
