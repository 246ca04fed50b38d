#include "plugin_service.h"

#include "grpc_client.h"

#include <kubefpga/base/text.h>

#include <deviceplugin.pb-c.h>

enum {
    REGISTER_TIMEOUT_MS = 5000
};

/* Everything in the message is on the heap, as if it had been unpacked, and is freed that way. */
struct kubelet_allocation {
    Plugin__Allocation *message;
};

static void *message_new(const ProtobufCMessageDescriptor *type)
{
    void *message = xmalloc(type->sizeof_message);

    protobuf_c_message_init(type, message);
    return message;
}

/* Adds a new message to a repeated field, and yields it. */
#define ADD_MESSAGE(parent, field, type)                                                           \
    ((parent)->field = xreallocarray((parent)->field, (parent)->n_##field + 1, sizeof(void *)),    \
     (parent)->field[(parent)->n_##field++] = message_new(type))

void kubelet_allocation_add_variable(struct kubelet_allocation *allocation, const char *name,
                                     const char *value)
{
    Plugin__Variable *variable =
        ADD_MESSAGE(allocation->message, variables, &plugin__variable__descriptor);

    variable->name = xstrdup(name);
    variable->value = xstrdup(value);
}

void kubelet_allocation_add_node(struct kubelet_allocation *allocation, const char *host_path,
                                 const char *container_path)
{
    Plugin__DeviceNode *node =
        ADD_MESSAGE(allocation->message, nodes, &plugin__device_node__descriptor);

    node->host_path = xstrdup(host_path);
    node->container_path = xstrdup(container_path);
    node->permissions = xstrdup("rw");
}

void kubelet_allocation_add_read_only_mount(struct kubelet_allocation *allocation,
                                            const char *host_path, const char *container_path)
{
    Plugin__Mount *mount = ADD_MESSAGE(allocation->message, mounts, &plugin__mount__descriptor);

    mount->host_path = xstrdup(host_path);
    mount->container_path = xstrdup(container_path);
    mount->read_only = true;
}

static Plugin__Options describe_options(void)
{
    Plugin__Options options = PLUGIN__OPTIONS__INIT;

    options.pre_start_required = true;
    options.has_preferred_allocation = true;
    return options;
}

static struct kubelet_request describe_request(const struct plugin_service *service,
                                               char *const *ids, size_t count)
{
    return (struct kubelet_request){ service->resource, (const char *const *)ids, count,
                                     grpc_server_caller() };
}

static int handle_options(void *context, const ProtobufCMessage *message, struct buffer *response,
                          struct error *err)
{
    Plugin__Options options = describe_options();

    (void)context, (void)message, (void)err;
    grpc_frame(&options.base, response);
    return 0;
}

static void add_preferred(const struct plugin_service *service, const Plugin__Choice *wanted,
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
    const Plugin__PreferenceRequest *wanted = (const Plugin__PreferenceRequest *)message;
    Plugin__PreferenceResponse *answer = message_new(&plugin__preference_response__descriptor);
    AUTO(grpc_message_free) ProtobufCMessage *owned = &answer->base;

    (void)err;
    for (size_t i = 0; i < wanted->n_containers; i++)
        add_preferred(context, wanted->containers[i],
                      ADD_MESSAGE(answer, containers, &plugin__device_ids__descriptor));
    grpc_frame(owned, response);
    return 0;
}

static int handle_allocate(void *context, const ProtobufCMessage *message, struct buffer *response,
                           struct error *err)
{
    const struct plugin_service *service = context;
    const Plugin__AllocateRequest *wanted = (const Plugin__AllocateRequest *)message;
    Plugin__AllocateResponse *answer = message_new(&plugin__allocate_response__descriptor);
    AUTO(grpc_message_free) ProtobufCMessage *owned = &answer->base;

    for (size_t i = 0; i < wanted->n_containers; i++) {
        const Plugin__DeviceIds *devices = wanted->containers[i];
        struct kubelet_request request = describe_request(service, devices->ids, devices->n_ids);
        struct kubelet_allocation allocation = {
            .message = ADD_MESSAGE(answer, containers, &plugin__allocation__descriptor),
        };

        if (service->handlers->allocate(service->handlers->context, &request, &allocation, err) < 0)
            return -1;
    }
    grpc_frame(owned, response);
    return 0;
}

static int handle_pre_start(void *context, const ProtobufCMessage *message, struct buffer *response,
                            struct error *err)
{
    const struct plugin_service *service = context;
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

void plugin_service_start(struct plugin_service *service, const char *resource,
                          const struct kubelet_handlers *handlers)
{
    service->resource = xstrdup(resource);
    service->handlers = handlers;
    service->server = grpc_server_start(methods, service);
}

void plugin_service_stop(struct plugin_service *service)
{
    grpc_server_stop(service->server);
    free(service->resource);
}

static void add_device(Plugin__DeviceList *list, const struct kubelet_device *device)
{
    Plugin__Device *listed = ADD_MESSAGE(list, devices, &plugin__device__descriptor);

    listed->id = xstrdup(device->id);
    listed->health = xstrdup(device->healthy ? "Healthy" : "Unhealthy");
    if (device->numa_node < 0)
        return;
    listed->topology = message_new(&plugin__topology__descriptor);

    Plugin__NumaNode *node = ADD_MESSAGE(listed->topology, nodes, &plugin__numa_node__descriptor);
    node->id = device->numa_node;
}

size_t plugin_service_offer(const struct plugin_service *service,
                            const struct kubelet_device *devices, size_t count)
{
    Plugin__DeviceList *list = message_new(&plugin__device_list__descriptor);
    AUTO(grpc_message_free) ProtobufCMessage *owned = &list->base;

    for (size_t i = 0; i < count; i++) {
        if (text_equal(devices[i].resource, service->resource))
            add_device(list, &devices[i]);
    }
    grpc_server_publish(service->server, owned);
    return list->n_devices;
}

int plugin_service_register(const struct plugin_service *service, const char *kubelet_socket,
                            const char *socket_name, struct error *err)
{
    Plugin__Options options = describe_options();
    Plugin__Registration registration = PLUGIN__REGISTRATION__INIT;

    registration.version = "v1beta1";
    registration.socket_name = (char *)socket_name;
    registration.resource = service->resource;
    registration.options = &options;

    const struct grpc_call call = {
        .socket_path = kubelet_socket,
        .method = "/v1beta1.Registration/Register",
        .request = &registration.base,
        .response_type = &plugin__empty__descriptor,
        .timeout_ms = REGISTER_TIMEOUT_MS,
    };
    AUTO(grpc_message_free) ProtobufCMessage *response = grpc_client_call(&call, err);
    return response ? 0 : error_wrap(err, "register %s with kubelet", service->resource);
}
