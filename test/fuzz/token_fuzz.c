/* What a bearer token says of itself. */
#include <kubefpga/kube/gate.h>

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct kube_gate_rule rule = { "system:serviceaccount:a:b", "audience" };
    AUTO_FREE char *token = xstrndup((const char *)data, size);
    struct error err = { 0 };

    /* The code is sent as the status. */
    if (kube_gate_check_claims(&rule, token, 1000000, &err) < 0 && err.code != KUBE_UNAUTHORIZED &&
        err.code != KUBE_FORBIDDEN)
        abort();
    return 0;
}
