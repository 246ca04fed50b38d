/* The DevicePlugin service of one resource: kubelet's messages to and from plain C. */
#pragma once

#include "grpc_server.h"

#include <kubefpga/kubelet/plugins.h>

struct plugin_service {
    char *resource;
    const struct kubelet_handlers *handlers;
    struct grpc_server *server;
};

/* `service` must stay where it is until it is stopped. */
void plugin_service_start(struct plugin_service *service, const char *resource,
                          const struct kubelet_handlers *handlers);
void plugin_service_stop(struct plugin_service *service);

/* Offers those of the devices that belong to this resource, and says how many. */
size_t plugin_service_offer(const struct plugin_service *service,
                            const struct kubelet_device *devices, size_t count);

/* Tells kubelet where the service listens. Kubelet calls it back before answering. */
int plugin_service_register(const struct plugin_service *service, const char *kubelet_socket,
                            const char *socket_name, struct error *err);
