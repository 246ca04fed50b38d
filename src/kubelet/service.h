/* The DevicePlugin service of one resource: kubelet's calls, turned into those of the handlers. */
#pragma once

#include "grpc_server.h"
#include "list_gate.h"

#include <kubefpga/kubelet/plugins.h>

#include <deviceplugin.pb-c.h>

/* It neither changes nor moves once it has started. */
struct service {
    char *resource;
    const struct kubelet_handlers *handlers;
    struct list_gate *gate;
    struct grpc_server *server;
};

void service_start(struct service *service, const char *resource,
                   const struct kubelet_handlers *handlers, struct list_gate *gate);

/* Waits for running handlers. */
void service_stop(struct service *service);

Plugin__Options service_options(void);

/* Offers those of the devices that belong to its resource, and says how many. */
size_t service_publish(const struct service *service, const struct kubelet_device *devices,
                       size_t count);
