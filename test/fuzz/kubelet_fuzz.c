/* A gRPC body from kubelet, as each type of message that we read. */
#include "kubelet/grpc.h"

#include <cri.pb-c.h>
#include <deviceplugin.pb-c.h>
#include <dra.pb-c.h>
#include <podresources.pb-c.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const ProtobufCMessageDescriptor *const types[] = {
        &plugin__allocate_request__descriptor, &plugin__preference_request__descriptor,
        &dra__claims_request__descriptor,      &dra__registration_status__descriptor,
        &resources__list__descriptor,          &cri__status__descriptor,
    };
    const struct buffer body = { .data = (char *)data, .length = size };

    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        struct error err = { 0 };
        AUTO(grpc_message_free) ProtobufCMessage *message = grpc_unframe(types[i], &body, &err);
        AUTO_BUFFER struct buffer framed = { 0 };

        if (!message)
            continue;
        /* What we frame, we can read again. */
        grpc_frame(message, &framed);
        AUTO(grpc_message_free) ProtobufCMessage *again = grpc_unframe(types[i], &framed, &err);
        if (!again)
            abort();
    }
    return 0;
}
