/*
 * A starting kubelet deletes every socket in the directory and then makes its own. A pod that
 * is waiting to start fails for good unless its plugin is back within moments, so the directory
 * is watched with inotify, and the device lists are ready beforehand.
 */
#include "plugin_service.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/log.h>
#include <kubefpga/base/stop.h>
#include <kubefpga/base/text.h>

#include <openssl/sha.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#define KUBELET_SOCKET "kubelet.sock"

enum {
    EAGER_RETRY_MS = 10, /* the socket exists a moment before kubelet serves on it */
    EAGER_PERIOD_MS = 5000,
    CHECK_INTERVAL_MS = 1000,
    WATCH_GRACE_MS = 5000, /* for kubelet to call ListAndWatch after a registration */
    EMPTY_GRACE_MS = 2000, /* for kubelet to hear that a resource has no device left */
    NAME_HASH_BYTES = 8,
};

struct plugin {
    struct plugin_service service;
    char *socket_path;
    struct plugin *next;
    /* Only the registrar's thread writes these. */
    bool listening;
    int64_t registered_ms; /* 0: not with the kubelet that runs now */
    /* Under the lock. */
    struct error failure;
    int64_t empty_since_ms; /* 0 while it has a device */
};

struct kubelet_plugins {
    char *directory;
    char *name;
    char *kubelet_socket;
    struct kubelet_handlers handlers;
    int inotify_fd;
    int wake_fd;
    struct stop *stop;
    pthread_t registrar;

    pthread_mutex_t lock;
    struct plugin
        *first; /* only the registrar's thread removes one, so it may walk them unlocked */
};

static struct plugin *first_plugin(struct kubelet_plugins *plugins)
{
    LOCK_SCOPE(&plugins->lock);
    return plugins->first;
}

static int register_plugin(const struct kubelet_plugins *plugins, struct plugin *plugin,
                           struct error *err)
{
    if (!plugin->listening || access(plugin->socket_path, F_OK) < 0) {
        if (grpc_server_listen(plugin->service.server, plugin->socket_path, err) < 0)
            return -1;
        plugin->listening = true;
    }
    return plugin_service_register(&plugin->service, plugins->kubelet_socket,
                                   basename(plugin->socket_path), err);
}

static bool is_registered(const struct plugin *plugin)
{
    return plugin->registered_ms > 0 &&
           (clock_monotonic_ms() - plugin->registered_ms < WATCH_GRACE_MS ||
            grpc_server_has_subscriber(plugin->service.server));
}

/* False if it has to be tried again. */
static bool keep_registered(struct kubelet_plugins *plugins, struct plugin *plugin)
{
    struct error err = { 0 };

    if (is_registered(plugin))
        return true;
    bool registered = register_plugin(plugins, plugin, &err) == 0;
    plugin->registered_ms = registered ? clock_monotonic_ms() : 0;

    LOCK_SCOPE(&plugins->lock);
    if (registered)
        log_info("registered with kubelet", LOG_TEXT("resource", plugin->service.resource));
    else if (!text_equal(err.text, plugin->failure.text))
        log_warning("waiting for kubelet", LOG_ERROR(&err));
    plugin->failure = err;
    return registered;
}

/* Drains the events, and tells whether kubelet has made its socket anew. */
static bool kubelet_has_started(int inotify_fd)
{
    _Alignas(struct inotify_event) char events[4096];
    bool started = false;
    ssize_t length;

    while ((length = read(inotify_fd, events, sizeof events)) > 0) {
        for (const char *at = events; at < events + length;) {
            const struct inotify_event *event = (const struct inotify_event *)at;

            started |= event->len > 0 && text_equal(event->name, KUBELET_SOCKET);
            at += sizeof *event + event->len;
        }
    }
    return started;
}

static void free_plugin(struct plugin *plugin)
{
    unlink(plugin->socket_path);
    plugin_service_stop(&plugin->service);
    free(plugin->socket_path);
    free(plugin);
}

/* Takes out a plugin whose resource no device has any more, or gives NULL. */
static struct plugin *take_unused(struct kubelet_plugins *plugins)
{
    LOCK_SCOPE(&plugins->lock);
    for (struct plugin **link = &plugins->first; *link; link = &(*link)->next) {
        struct plugin *plugin = *link;

        if (plugin->empty_since_ms &&
            clock_monotonic_ms() - plugin->empty_since_ms >= EMPTY_GRACE_MS) {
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

    while (!stop_triggered(plugins->stop)) {
        struct pollfd events[] = {
            { .fd = plugins->inotify_fd, .events = POLLIN },
            { .fd = plugins->wake_fd, .events = POLLIN },
            { .fd = stop_fd(plugins->stop), .events = POLLIN },
        };
        bool started = kubelet_has_started(plugins->inotify_fd);
        bool complete = true;
        eventfd_t wakes;

        eventfd_read(plugins->wake_fd, &wakes);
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
        .inotify_fd = STEAL_FD(inotify_fd),
        .wake_fd = xeventfd(),
        .stop = stop_new(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    plugins->registrar = xthread_start("registrar", run_registrar, plugins);
    return plugins;
}

static void ensure_plugin(struct kubelet_plugins *plugins, const char *resource)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char hash[2 * NAME_HASH_BYTES + 1];

    for (const struct plugin *plugin = plugins->first; plugin; plugin = plugin->next) {
        if (text_equal(plugin->service.resource, resource))
            return;
    }

    /* A socket's path is too short for the longest resource names. */
    SHA256((const unsigned char *)resource, strlen(resource), digest);
    text_hex_encode(digest, NAME_HASH_BYTES, hash);

    struct plugin *plugin = xcalloc(1, sizeof *plugin);
    plugin->socket_path = xasprintf("%s/%s-%s.sock", plugins->directory, plugins->name, hash);
    plugin_service_start(&plugin->service, resource, &plugins->handlers);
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
        if (plugin_service_offer(&plugin->service, devices, count) > 0)
            plugin->empty_since_ms = 0;
        else if (!plugin->empty_since_ms)
            plugin->empty_since_ms = clock_monotonic_ms();
    }
}

int kubelet_plugins_check(struct kubelet_plugins *plugins, struct error *err)
{
    LOCK_SCOPE(&plugins->lock);
    for (const struct plugin *plugin = plugins->first; plugin; plugin = plugin->next) {
        if (plugin->failure.text[0])
            return error_set(err, "%s", plugin->failure.text);
        if (!grpc_server_has_subscriber(plugin->service.server))
            return error_set(err, "kubelet is not watching %s", plugin->service.resource);
    }
    return 0;
}

void kubelet_plugins_stop(struct kubelet_plugins *plugins)
{
    if (!plugins)
        return;
    stop_trigger(plugins->stop);
    pthread_join(plugins->registrar, NULL);
    while (plugins->first) {
        struct plugin *plugin = plugins->first;

        plugins->first = plugin->next;
        free_plugin(plugin);
    }
    stop_free(plugins->stop);
    close(plugins->wake_fd);
    close(plugins->inotify_fd);
    free(plugins->kubelet_socket);
    free(plugins->name);
    free(plugins->directory);
    free(plugins);
}
