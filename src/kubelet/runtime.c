#include <kubefpga/kubelet/runtime.h>

#include "grpc.h"

#include <kubefpga/base/json.h>
#include <kubefpga/base/text.h>

#include <cri.pb-c.h>

enum {
    CALL_TIMEOUT_MS = 500
};

#define ENABLE_CDI                                                                                 \
    "set enable_cdi = true in the CRI section of its config.toml, and restart containerd"

static enum runtime_cdi read_settings(const char *text)
{
    json_auto_t *settings = json_loads(text, 0, NULL);
    const json_t *enabled = JSON_AT(settings, "enableCDI");

    /* CRI-O has settings of another form, and none that turns CDI off. */
    if (!enabled)
        return JSON_AT(settings, "containerd") ? RUNTIME_CDI_ABSENT : RUNTIME_CDI_ON;
    return json_is_false(enabled) ? RUNTIME_CDI_OFF : RUNTIME_CDI_ON;
}

enum runtime_cdi runtime_ask_cdi(const char *socket_path, struct error *err)
{
    Cri__StatusRequest request = CRI__STATUS_REQUEST__INIT;
    const struct grpc_call call = {
        .socket_path = socket_path,
        .method = "/runtime.v1.RuntimeService/Status",
        .request = &request.base,
        .response_type = &cri__status__descriptor,
        .timeout_ms = CALL_TIMEOUT_MS,
    };

    request.verbose = true;
    AUTO(grpc_message_free) ProtobufCMessage *response = grpc_client_call(&call, err);
    const Cri__Status *status = (const Cri__Status *)response;

    if (!status)
        return RUNTIME_CDI_UNKNOWN;
    for (size_t i = 0; i < status->n_details; i++) {
        if (text_equal(status->details[i]->key, "config"))
            return read_settings(status->details[i]->json);
    }
    return RUNTIME_CDI_ON;
}

int runtime_check_cdi(enum runtime_cdi answer, const char *version, struct error *err)
{
    bool is_version_1 = text_starts_with(version, "containerd://1.");

    switch (answer) {
    case RUNTIME_CDI_ON:
        break;
    case RUNTIME_CDI_OFF:
        return error_set(err, "containerd has CDI off, and would start containers without their "
                              "cards; " ENABLE_CDI);
    case RUNTIME_CDI_ABSENT:
        /* Later versions always have CDI, and their setting for it is on its way out. */
        if (version[0] && !is_version_1)
            break;
        return error_set(err, "this containerd has no CDI, and would start containers without "
                              "their cards; install 1.7 or later, " ENABLE_CDI);
    case RUNTIME_CDI_UNKNOWN:
        if (is_version_1)
            return error_set(err, "containerd 1 has CDI off by default, and the agent cannot ask "
                                  "this one; set agent.runtimeSocket to its socket on the node");
        break;
    }
    return 0;
}

int runtime_count_containers(const char *socket_path, const char *pod_uid, struct error *err)
{
    Cri__Label label = CRI__LABEL__INIT;
    Cri__Label *labels[] = { &label };
    Cri__Filter filter = CRI__FILTER__INIT;
    Cri__ListRequest request = CRI__LIST_REQUEST__INIT;
    const struct grpc_call call = {
        .socket_path = socket_path,
        .method = "/runtime.v1.RuntimeService/ListContainers",
        .request = &request.base,
        .response_type = &cri__list__descriptor,
        .timeout_ms = CALL_TIMEOUT_MS,
    };
    int count = 0;

    label.key = "io.kubernetes.pod.uid";
    label.value = (char *)pod_uid;
    filter.labels = labels;
    filter.n_labels = ARRAY_SIZE(labels);
    request.filter = &filter;
    AUTO(grpc_message_free) ProtobufCMessage *response = grpc_client_call(&call, err);
    const Cri__List *list = (const Cri__List *)response;

    if (!list)
        return -1;
    for (size_t i = 0; i < list->n_containers; i++)
        count += list->containers[i]->state != CRI__CONTAINER__STATE__EXITED;
    return count;
}
