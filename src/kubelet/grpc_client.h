/* Single gRPC calls to a Unix socket, each on a connection of its own. */
#pragma once

#include "grpc.h"

struct grpc_call {
    const char *socket_path;
    const char *method; /* "/package.Service/Method" */
    const ProtobufCMessage *request;
    const ProtobufCMessageDescriptor *response_type;
    int timeout_ms;
};

/* Free the response with grpc_message_free(). On NULL, the error's code is a grpc_status. */
ProtobufCMessage *grpc_client_call(const struct grpc_call *call, struct error *err);
