#include <kubefpga/kubelet/dra_plugin.h>

#include "grpc_server.h"

#include <kubefpga/base/log.h>
#include <kubefpga/base/text.h>

#include <dra.pb-c.h>
#include <unistd.h>

#define REGISTRATION "/pluginregistration.Registration/"
#define SERVICE "/k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin/"

struct kubelet_dra {
    char *driver;
    char *socket_path;
    struct kubelet_dra_handlers handlers;
    struct grpc_server *server;
    bool has_socket;

    pthread_mutex_t lock;
    struct error problem; /* no text while it is registered */
};

struct kubelet_prepared {
    Dra__Prepared *message;
};

static char **list_of_one(const char *text)
{
    char **list = xmalloc(sizeof *list);

    list[0] = xstrdup(text);
    return list;
}

void kubelet_claim_add_device(struct kubelet_claim *claim, const char *request, const char *pool,
                              const char *device, const char *cdi_id)
{
    Dra__Device *added =
        GRPC_ADD_MESSAGE(claim->prepared->message, devices, &dra__device__descriptor);

    added->requests = list_of_one(request);
    added->n_requests = 1;
    added->pool = xstrdup(pool);
    added->name = xstrdup(device);
    added->cdi_ids = list_of_one(cdi_id);
    added->n_cdi_ids = 1;
}

/* Kubelet cannot read a response at all that has a string which is not UTF-8. */
static char *valid_text(const char *text)
{
    char *copy = xstrdup(text);

    for (size_t at = 0, length = strlen(copy); at < length;) {
        size_t size = text_utf8_char_length(copy + at, length - at);

        if (size == 0)
            copy[at] = '?';
        at += size ?: 1;
    }
    return copy;
}

static void set_problem(struct kubelet_dra *plugin, const struct error *problem)
{
    LOCK_SCOPE(&plugin->lock);
    plugin->problem = *problem;
}

static int handle_info(void *context, const ProtobufCMessage *message, struct buffer *response,
                       struct error *err)
{
    const struct kubelet_dra *plugin = context;
    char *services[] = { "v1.DRAPlugin" };
    Dra__PluginInfo info = DRA__PLUGIN_INFO__INIT;

    (void)message, (void)err;
    info.type = "DRAPlugin";
    info.name = plugin->driver;
    info.services = services;
    info.n_services = ARRAY_SIZE(services);
    grpc_frame(&info.base, response);
    return 0;
}

static int handle_status(void *context, const ProtobufCMessage *message, struct buffer *response,
                         struct error *err)
{
    struct kubelet_dra *plugin = context;
    const Dra__RegistrationStatus *status = (const Dra__RegistrationStatus *)message;
    Dra__Empty answer = DRA__EMPTY__INIT;
    struct error problem = { 0 };

    (void)err;
    if (!status->registered)
        error_set(&problem, "kubelet refuses DRA driver %s, which needs Kubernetes 1.34: %s",
                  plugin->driver, status->error);
    set_problem(plugin, &problem);
    if (status->registered) {
        log_info("registered with kubelet", LOG_TEXT("driver", plugin->driver));
        plugin->handlers.registered(plugin->handlers.context);
    } else {
        log_warning("cannot register with kubelet", LOG_ERROR(&problem));
    }
    grpc_frame(&answer.base, response);
    return 0;
}

static int handle_prepare(void *context, const ProtobufCMessage *message, struct buffer *response,
                          struct error *err)
{
    const struct kubelet_dra *plugin = context;
    const Dra__ClaimsRequest *request = (const Dra__ClaimsRequest *)message;
    size_t count = request->n_claims;
    AUTO_FREE struct kubelet_claim *claims = xcalloc(count, sizeof *claims);
    AUTO_FREE struct kubelet_prepared *results = xcalloc(count, sizeof *results);
    Dra__PrepareResponse *answer = grpc_message_new(&dra__prepare_response__descriptor);
    AUTO(grpc_message_free) ProtobufCMessage *owned = &answer->base;

    (void)err;
    for (size_t i = 0; i < count; i++) {
        const Dra__Claim *claim = request->claims[i];
        Dra__PreparedEntry *entry =
            GRPC_ADD_MESSAGE(answer, claims, &dra__prepared_entry__descriptor);

        entry->uid = xstrdup(claim->uid);
        entry->result = results[i].message = grpc_message_new(&dra__prepared__descriptor);
        claims[i] = (struct kubelet_claim){ claim->namespace_name, claim->name, claim->uid,
                                            .prepared = &results[i] };
    }
    plugin->handlers.prepare(plugin->handlers.context, claims, count);
    for (size_t i = 0; i < count; i++)
        results[i].message->error = valid_text(claims[i].failure.text);
    grpc_frame(owned, response);
    return 0;
}

static int handle_unprepare(void *context, const ProtobufCMessage *message, struct buffer *response,
                            struct error *err)
{
    const struct kubelet_dra *plugin = context;
    const Dra__ClaimsRequest *request = (const Dra__ClaimsRequest *)message;
    Dra__UnprepareResponse *answer = grpc_message_new(&dra__unprepare_response__descriptor);
    AUTO(grpc_message_free) ProtobufCMessage *owned = &answer->base;

    (void)err;
    for (size_t i = 0; i < request->n_claims; i++) {
        Dra__UnpreparedEntry *entry =
            GRPC_ADD_MESSAGE(answer, claims, &dra__unprepared_entry__descriptor);

        entry->uid = xstrdup(request->claims[i]->uid);
        entry->result = grpc_message_new(&dra__unprepared__descriptor);
        plugin->handlers.unprepare(plugin->handlers.context, entry->uid);
    }
    grpc_frame(owned, response);
    return 0;
}

static const struct grpc_method methods[] = {
    { REGISTRATION "GetInfo", &dra__empty__descriptor, handle_info },
    { REGISTRATION "NotifyRegistrationStatus", &dra__registration_status__descriptor,
      handle_status },
    { SERVICE "NodePrepareResources", &dra__claims_request__descriptor, handle_prepare },
    { SERVICE "NodeUnprepareResources", &dra__claims_request__descriptor, handle_unprepare },
    { 0 },
};

static void note_unseen(struct kubelet_dra *plugin)
{
    struct error problem = { 0 };

    error_set(&problem,
              "kubelet has not found the DRA driver's socket %s yet; if that lasts, check that "
              "this is its folder plugins_registry",
              plugin->socket_path);
    set_problem(plugin, &problem);
}

struct kubelet_dra *kubelet_dra_start(const char *directory, const char *driver,
                                      const struct kubelet_dra_handlers *handlers)
{
    struct kubelet_dra *plugin = xmalloc(sizeof *plugin);

    *plugin = (struct kubelet_dra){
        .driver = xstrdup(driver),
        .socket_path = xasprintf("%s/%s-reg.sock", directory, driver),
        .handlers = *handlers,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    note_unseen(plugin);
    plugin->server = grpc_server_start(methods, plugin);
    return plugin;
}

void kubelet_dra_listen(struct kubelet_dra *plugin)
{
    struct error err = { 0 };

    if (plugin->has_socket && access(plugin->socket_path, F_OK) == 0)
        return;
    note_unseen(plugin);
    plugin->has_socket = grpc_server_listen(plugin->server, plugin->socket_path, &err) == 0;
    if (!plugin->has_socket)
        set_problem(plugin, &err);
}

int kubelet_dra_check(struct kubelet_dra *plugin, struct error *why_not)
{
    LOCK_SCOPE(&plugin->lock);
    return plugin->problem.text[0] ? error_set(why_not, "%s", plugin->problem.text) : 0;
}

void kubelet_dra_stop(struct kubelet_dra *plugin)
{
    if (plugin->has_socket)
        unlink(plugin->socket_path);
    grpc_server_stop(plugin->server);
    free(plugin->socket_path);
    free(plugin->driver);
    free(plugin);
}
