/*
 * The registrar, which keeps the service of each resource known to kubelet.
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

#include "service.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>
#include <kubefpga/kubelet/rivals.h>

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
    LIST_PATIENCE_MS = 3000,
};

struct plugin {
    struct service service;
    char *socket_path;
    struct plugin *next;
    /* Only the registrar's thread writes these. */
    bool listening;
    int64_t registered_ms; /* 0: not with the kubelet that runs now */
    /* Under the lock. */
    struct error failure;   /* "" while it is registered */
    int64_t empty_since_ms; /* 0 while it has a device */
    bool displaced;         /* it counts as empty since the rival was last seen */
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
        if (grpc_server_listen(plugin->service.server, plugin->socket_path, err) < 0)
            return -1;
        plugin->listening = true;
    }

    Plugin__Options options = service_options();
    Plugin__Registration registration = PLUGIN__REGISTRATION__INIT;

    registration.version = "v1beta1";
    registration.socket_name = basename(plugin->socket_path);
    registration.resource = plugin->service.resource;
    registration.options = &options;

    const struct grpc_call call = {
        .socket_path = plugins->kubelet_socket,
        .method = "/v1beta1.Registration/Register",
        .request = &registration.base,
        .response_type = &plugin__empty__descriptor,
        .timeout_ms = REGISTER_TIMEOUT_MS,
    };
    AUTO(grpc_message_free) ProtobufCMessage *response = grpc_client_call(&call, err);
    return response ? 0 : error_wrap(err, "register %s with kubelet", plugin->service.resource);
}

static bool is_registered(const struct plugin *plugin)
{
    return plugin->registered_ms > 0 &&
           (clock_monotonic_ms() - plugin->registered_ms < WATCH_GRACE_MS ||
            grpc_server_has_subscriber(plugin->service.server));
}

static void displace(struct kubelet_plugins *plugins, struct plugin *plugin)
{
    LOCK_SCOPE(&plugins->lock);
    plugin->displaced = true;
    plugin->empty_since_ms = clock_monotonic_ms();
    error_set(&plugin->failure, "another device plugin has registered %s",
              plugin->service.resource);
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
    AUTO_FREE char *rival = kubelet_find_rival(plugins->directory, plugin->service.resource);
    struct error err = { 0 };

    if (rival)
        displace(plugins, plugin);
    if (plugin->displaced || is_registered(plugin))
        return true;
    bool registered = register_plugin(plugins, plugin, &err) == 0;
    plugin->registered_ms = registered ? clock_monotonic_ms() : 0;

    bool is_news = note_failure(plugins, plugin, &err);
    if (registered)
        log_info("registered with kubelet", LOG_TEXT("resource", plugin->service.resource));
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
        AUTO_FREE char *pattern = kubelet_rival_pattern(plugin->service.resource);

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
    service_stop(&plugin->service);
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
            !grpc_server_is_busy(plugin->service.server)) {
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

    while (plugin && !text_equal(plugin->service.resource, resource))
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
    error_set(&plugin->failure, UNREGISTERED);
    service_start(&plugin->service, resource, &plugins->handlers, &plugins->gate);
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
        if (service_publish(&plugin->service, devices, count) > 0)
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
        if (!grpc_server_has_subscriber(plugin->service.server))
            return error_set(err, "kubelet is not watching %s", plugin->service.resource);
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
