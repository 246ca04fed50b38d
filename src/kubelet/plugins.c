/*
 * The DevicePlugin service of each resource, and the registrar that keeps it known to kubelet.
 *
 * A starting kubelet deletes every socket in the directory and then makes its own. A pod that
 * is waiting to start fails for good unless its plugin is back within moments, so the directory
 * is watched with inotify, and the device lists are ready beforehand.
 *
 * Kubelet gives a resource to the plugin that registered it last, but goes on listening to the one
 * before: a list from that replaces the new one's devices, and its hanging up disconnects the new
 * one. So a plugin that a rival has displaced keeps still, and is made anew once the rival has
 * gone.
 */
#include <kubefpga/kubelet/plugins.h>

#include "grpc_server.h"
#include "list_gate.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kubelet/rivals.h>

#include <deviceplugin.pb-c.h>
#include <fnmatch.h>
#include <openssl/sha.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#define KUBELET_SOCKET "kubelet.sock"
#define UNREGISTERED "the agent has yet to register the resource with kubelet"

enum {
    REGISTER_TIMEOUT_MS = 5000,
    EAGER_RETRY_MS = 10, /* the socket exists a moment before kubelet serves on it */
    EAGER_PERIOD_MS = 5000,
    CHECK_INTERVAL_MS = 1000,
    WATCH_GRACE_MS = 5000, /* for kubelet to call ListAndWatch after a registration */
    EMPTY_GRACE_MS = 2000, /* for kubelet to hear that a resource has no device left */
    NAME_HASH_BYTES = 8,
    CHOICE_TO_ALLOCATE_MS = 1000, /* at most, from our preference to kubelet's Allocate */
    ALLOCATE_TO_RECORD_MS = 100,  /* for kubelet to record the devices once we have answered */
    LIST_PATIENCE_MS = 3000,
};

struct plugin {
    char *resource;
    const struct kubelet_handlers *handlers;
    struct list_gate *gate;
    struct grpc_server *server;
    char *socket_path;
    struct plugin *next;
    /* Only the registrar's thread writes these. */
    bool listening;
    int64_t registered_ms; /* 0: not with the kubelet that runs now */
    /* Under the lock. */
    struct error failure; /* "" while it is registered */
    int64_t
        empty_since_ms; /* 0 while it has a device; if displaced, when the rival was last seen */
    bool displaced;
};

struct kubelet_plugins {
    char *directory;
    char *name;
    char *kubelet_socket;
    struct kubelet_handlers handlers;
    struct list_gate gate;
    int inotify_fd;
    int wake_fd;
    _Atomic bool stopping;
    pthread_t registrar;

    pthread_mutex_t lock;
    struct plugin *first; /* only the registrar removes one, so it may walk them unlocked */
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

static struct kubelet_request describe_request(const struct plugin *plugin, char *const *ids,
                                               size_t count)
{
    return (struct kubelet_request){ plugin->resource, (const char *const *)ids, count,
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

static void add_preferred(const struct plugin *plugin, const Plugin__Choice *wanted,
                          Plugin__DeviceIds *preferred)
{
    const struct kubelet_choice choice = {
        .available = describe_request(plugin, wanted->available, wanted->n_available),
        .required = describe_request(plugin, wanted->required, wanted->n_required),
        .size = (size_t)wanted->size,
    };
    AUTO_FREE bool *chosen = xcalloc(wanted->n_available, sizeof *chosen);

    plugin->handlers->prefer(plugin->handlers->context, &choice, chosen);
    preferred->ids = xcalloc(wanted->n_available, sizeof *preferred->ids);
    for (size_t i = 0; i < wanted->n_available; i++) {
        if (chosen[i])
            preferred->ids[preferred->n_ids++] = xstrdup(wanted->available[i]);
    }
}

static int handle_preference(void *context, const ProtobufCMessage *message,
                             struct buffer *response, struct error *err)
{
    const struct plugin *plugin = context;
    const Plugin__PreferenceRequest *wanted = (const Plugin__PreferenceRequest *)message;
    Plugin__PreferenceResponse *answer = message_new(&plugin__preference_response__descriptor);
    AUTO(grpc_message_free) ProtobufCMessage *owned = &answer->base;

    (void)err;
    /* Kubelet serves one container at a time, so it has recorded the last one's devices. */
    list_gate_end_delay(plugin->gate);
    for (size_t i = 0; i < wanted->n_containers; i++)
        add_preferred(plugin, wanted->containers[i],
                      ADD_MESSAGE(answer, containers, &plugin__device_ids__descriptor));
    /* With this answer it chooses devices, and only then calls Allocate. */
    list_gate_close(plugin->gate);
    list_gate_open_after(plugin->gate, CHOICE_TO_ALLOCATE_MS);
    grpc_frame(owned, response);
    return 0;
}

static int handle_allocate(void *context, const ProtobufCMessage *message, struct buffer *response,
                           struct error *err)
{
    const struct plugin *plugin = context;
    const Plugin__AllocateRequest *wanted = (const Plugin__AllocateRequest *)message;
    Plugin__AllocateResponse *answer = message_new(&plugin__allocate_response__descriptor);
    AUTO(grpc_message_free) ProtobufCMessage *owned = &answer->base;
    int result = 0;

    list_gate_close(plugin->gate);
    for (size_t i = 0; i < wanted->n_containers && result == 0; i++) {
        const Plugin__DeviceIds *devices = wanted->containers[i];
        struct kubelet_request request = describe_request(plugin, devices->ids, devices->n_ids);
        struct kubelet_allocation allocation = {
            .message = ADD_MESSAGE(answer, containers, &plugin__allocation__descriptor),
        };

        result = plugin->handlers->allocate(plugin->handlers->context, &request, &allocation, err);
    }
    list_gate_open_after(plugin->gate, ALLOCATE_TO_RECORD_MS);
    if (result == 0)
        grpc_frame(owned, response);
    return result;
}

static int handle_pre_start(void *context, const ProtobufCMessage *message, struct buffer *response,
                            struct error *err)
{
    const struct plugin *plugin = context;
    const Plugin__DeviceIds *devices = (const Plugin__DeviceIds *)message;
    struct kubelet_request request = describe_request(plugin, devices->ids, devices->n_ids);
    Plugin__Empty answer = PLUGIN__EMPTY__INIT;

    if (plugin->handlers->pre_start(plugin->handlers->context, &request, err) < 0)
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
    Plugin__Device *listed = ADD_MESSAGE(list, devices, &plugin__device__descriptor);

    listed->id = xstrdup(device->id);
    listed->health = xstrdup(device->healthy ? "Healthy" : "Unhealthy");
    if (device->numa_node < 0)
        return;
    listed->topology = message_new(&plugin__topology__descriptor);

    Plugin__NumaNode *node = ADD_MESSAGE(listed->topology, nodes, &plugin__numa_node__descriptor);
    node->id = device->numa_node;
}

/* Offers those of the devices that belong to its resource, and says how many. */
static size_t publish_devices(const struct plugin *plugin, const struct kubelet_device *devices,
                              size_t count)
{
    Plugin__DeviceList *list = message_new(&plugin__device_list__descriptor);
    AUTO(grpc_message_free) ProtobufCMessage *owned = &list->base;

    for (size_t i = 0; i < count; i++) {
        if (text_equal(devices[i].resource, plugin->resource))
            add_device(list, &devices[i]);
    }
    grpc_server_publish(plugin->server, owned);
    return list->n_devices;
}

static struct plugin *first_plugin(struct kubelet_plugins *plugins)
{
    LOCK_SCOPE(&plugins->lock);
    return plugins->first;
}

/* Tells kubelet where the plugin listens. Kubelet calls it back before answering. */
static int register_plugin(const struct kubelet_plugins *plugins, struct plugin *plugin,
                           struct error *err)
{
    if (!plugin->listening || access(plugin->socket_path, F_OK) < 0) {
        if (grpc_server_listen(plugin->server, plugin->socket_path, err) < 0)
            return -1;
        plugin->listening = true;
    }

    Plugin__Options options = describe_options();
    Plugin__Registration registration = PLUGIN__REGISTRATION__INIT;

    registration.version = "v1beta1";
    registration.socket_name = basename(plugin->socket_path);
    registration.resource = plugin->resource;
    registration.options = &options;

    const struct grpc_call call = {
        .socket_path = plugins->kubelet_socket,
        .method = "/v1beta1.Registration/Register",
        .request = &registration.base,
        .response_type = &plugin__empty__descriptor,
        .timeout_ms = REGISTER_TIMEOUT_MS,
    };
    AUTO(grpc_message_free) ProtobufCMessage *response = grpc_client_call(&call, err);
    return response ? 0 : error_wrap(err, "register %s with kubelet", plugin->resource);
}

static bool is_registered(const struct plugin *plugin)
{
    return plugin->registered_ms > 0 &&
           (clock_monotonic_ms() - plugin->registered_ms < WATCH_GRACE_MS ||
            grpc_server_has_subscriber(plugin->server));
}

static void displace(struct kubelet_plugins *plugins, struct plugin *plugin)
{
    LOCK_SCOPE(&plugins->lock);
    plugin->displaced = true;
    plugin->empty_since_ms = clock_monotonic_ms();
    error_set(&plugin->failure, "another device plugin has registered %s", plugin->resource);
}

/* False if that is no news. */
static bool note_failure(struct kubelet_plugins *plugins, struct plugin *plugin,
                         const struct error *failure)
{
    LOCK_SCOPE(&plugins->lock);
    if (text_equal(failure->text, plugin->failure.text))
        return false;
    plugin->failure = *failure;
    return true;
}

/* False if it has to be tried again. */
static bool keep_registered(struct kubelet_plugins *plugins, struct plugin *plugin)
{
    AUTO_FREE char *rival = kubelet_find_rival(plugins->directory, plugin->resource);
    struct error err = { 0 };

    if (rival)
        displace(plugins, plugin);
    if (plugin->displaced || is_registered(plugin))
        return true;
    bool registered = register_plugin(plugins, plugin, &err) == 0;
    plugin->registered_ms = registered ? clock_monotonic_ms() : 0;

    bool is_news = note_failure(plugins, plugin, &err);
    if (registered)
        log_info("registered with kubelet", LOG_TEXT("resource", plugin->resource));
    else if (is_news)
        log_warning("waiting for kubelet", LOG_ERROR(&err));
    if (is_news && plugins->handlers.registration_changed)
        plugins->handlers.registration_changed(plugins->handlers.context);
    return registered;
}

/* A rival may register and be gone again before the registrar next looks for one. */
static void see_new_file(struct kubelet_plugins *plugins, const char *name)
{
    for (struct plugin *plugin = first_plugin(plugins); plugin; plugin = plugin->next) {
        AUTO_FREE char *pattern = kubelet_rival_pattern(plugin->resource);

        if (fnmatch(pattern, name, 0) == 0)
            displace(plugins, plugin);
    }
}

/* Drains the events, and tells whether kubelet has made its socket anew. */
static bool kubelet_has_started(struct kubelet_plugins *plugins)
{
    _Alignas(struct inotify_event) char events[4096];
    bool started = false;
    ssize_t length;

    while ((length = read(plugins->inotify_fd, events, sizeof events)) > 0) {
        for (const char *at = events; at < events + length;) {
            const struct inotify_event *event = (const struct inotify_event *)at;
            const char *name = event->len > 0 ? event->name : "";

            started |= text_equal(name, KUBELET_SOCKET);
            see_new_file(plugins, name);
            at += sizeof *event + event->len;
        }
    }
    return started;
}

static void free_plugin(struct plugin *plugin)
{
    unlink(plugin->socket_path);
    grpc_server_stop(plugin->server);
    free(plugin->resource);
    free(plugin->socket_path);
    free(plugin);
}

/*
 * Takes out a plugin whose resource no device has any more, or gives NULL. A busy one stays, since
 * to wait for its handlers would keep every other resource from being registered.
 */
static struct plugin *take_unused(struct kubelet_plugins *plugins)
{
    LOCK_SCOPE(&plugins->lock);
    for (struct plugin **link = &plugins->first; *link; link = &(*link)->next) {
        struct plugin *plugin = *link;

        if (plugin->empty_since_ms &&
            clock_monotonic_ms() - plugin->empty_since_ms >= EMPTY_GRACE_MS &&
            !grpc_server_is_busy(plugin->server)) {
            *link = plugin->next;
            return plugin;
        }
    }
    return NULL;
}

static void *run_registrar(void *argument)
{
    struct kubelet_plugins *plugins = argument;
    int64_t eager_until = 0;

    while (!plugins->stopping) {
        struct pollfd events[] = {
            { .fd = plugins->inotify_fd, .events = POLLIN },
            { .fd = plugins->wake_fd, .events = POLLIN },
        };
        bool started = kubelet_has_started(plugins);
        bool complete = true;
        eventfd_t wakes;

        if (started)
            eager_until = clock_monotonic_ms() + EAGER_PERIOD_MS;
        for (struct plugin *plugin = first_plugin(plugins); plugin; plugin = plugin->next) {
            if (started)
                plugin->registered_ms = 0;
            complete &= keep_registered(plugins, plugin);
        }

        for (struct plugin *unused; (unused = take_unused(plugins));)
            free_plugin(unused);

        bool eager = !complete && clock_monotonic_ms() < eager_until;
        poll(events, ARRAY_SIZE(events), eager ? EAGER_RETRY_MS : CHECK_INTERVAL_MS);
        eventfd_read(plugins->wake_fd, &wakes);
    }
    return NULL;
}

struct kubelet_plugins *kubelet_plugins_start(const char *directory, const char *name,
                                              const struct kubelet_handlers *handlers,
                                              struct error *err)
{
    AUTO_CLOSE int inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (inotify_fd < 0 || inotify_add_watch(inotify_fd, directory, IN_CREATE | IN_ONLYDIR) < 0) {
        error_set_errno(err, "watch kubelet's device plugin directory %s", directory);
        return NULL;
    }

    struct kubelet_plugins *plugins = xmalloc(sizeof *plugins);
    *plugins = (struct kubelet_plugins){
        .directory = xstrdup(directory),
        .name = xstrdup(name),
        .kubelet_socket = xasprintf("%s/" KUBELET_SOCKET, directory),
        .handlers = *handlers,
        .gate = LIST_GATE_INITIALIZER,
        .inotify_fd = STEAL_FD(inotify_fd),
        .wake_fd = xeventfd(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    plugins->registrar = xthread_start("registrar", run_registrar, plugins);
    return plugins;
}

static struct plugin *find_plugin(const struct kubelet_plugins *plugins, const char *resource)
{
    struct plugin *plugin = plugins->first;

    while (plugin && !text_equal(plugin->resource, resource))
        plugin = plugin->next;
    return plugin;
}

static void ensure_plugin(struct kubelet_plugins *plugins, const char *resource)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char hash[2 * NAME_HASH_BYTES + 1];

    if (find_plugin(plugins, resource))
        return;

    /* A socket's path is too short for the longest resource names. */
    SHA256((const unsigned char *)resource, strlen(resource), digest);
    text_hex_encode(digest, NAME_HASH_BYTES, hash);

    struct plugin *plugin = xcalloc(1, sizeof *plugin);
    plugin->socket_path = xasprintf("%s/%s-%s.sock", plugins->directory, plugins->name, hash);
    plugin->resource = xstrdup(resource);
    plugin->handlers = &plugins->handlers;
    plugin->gate = &plugins->gate;
    error_set(&plugin->failure, UNREGISTERED);
    plugin->server = grpc_server_start(methods, plugin);
    plugin->next = plugins->first;
    plugins->first = plugin;
    eventfd_write(plugins->wake_fd, 1);
}

void kubelet_plugins_offer(struct kubelet_plugins *plugins, const struct kubelet_device *devices,
                           size_t count)
{
    LOCK_SCOPE(&plugins->lock);
    for (size_t i = 0; i < count; i++)
        ensure_plugin(plugins, devices[i].resource);
    for (struct plugin *plugin = plugins->first; plugin; plugin = plugin->next) {
        if (plugin->displaced)
            continue;
        if (publish_devices(plugin, devices, count) > 0)
            plugin->empty_since_ms = 0;
        else if (!plugin->empty_since_ms)
            plugin->empty_since_ms = clock_monotonic_ms();
    }
}

int kubelet_plugins_check(struct kubelet_plugins *plugins, struct error *err)
{
    LOCK_SCOPE(&plugins->lock);
    for (const struct plugin *plugin = plugins->first; plugin; plugin = plugin->next) {
        if (plugin->displaced)
            continue;
        if (plugin->failure.text[0])
            return error_set(err, "%s", plugin->failure.text);
        if (!grpc_server_has_subscriber(plugin->server))
            return error_set(err, "kubelet is not watching %s", plugin->resource);
    }
    return 0;
}

int kubelet_plugins_check_resource(struct kubelet_plugins *plugins, const char *resource,
                                   struct error *err)
{
    LOCK_SCOPE(&plugins->lock);
    const struct plugin *plugin = find_plugin(plugins, resource);
    const char *failure = plugin ? plugin->failure.text : UNREGISTERED;

    return failure[0] ? error_set(err, "%s", failure) : 0;
}

int kubelet_plugins_list(struct kubelet_plugins *plugins, const char *pod_resources_directory,
                         const char *resource_prefix, struct kubelet_assignments *out,
                         struct error *err)
{
    if (!list_gate_enter(&plugins->gate, clock_monotonic_ms() + LIST_PATIENCE_MS))
        return error_set(err, "kubelet is still allocating devices");

    int result = kubelet_assignments_list(pod_resources_directory, resource_prefix, out, err);
    list_gate_leave(&plugins->gate);
    return result;
}

void kubelet_plugins_stop(struct kubelet_plugins *plugins)
{
    if (!plugins)
        return;
    plugins->stopping = true;
    eventfd_write(plugins->wake_fd, 1);
    pthread_join(plugins->registrar, NULL);
    while (plugins->first) {
        struct plugin *plugin = plugins->first;

        plugins->first = plugin->next;
        free_plugin(plugin);
    }
    close(plugins->wake_fd);
    close(plugins->inotify_fd);
    free(plugins->kubelet_socket);
    free(plugins->name);
    free(plugins->directory);
    free(plugins);
}
