/* Merges any bytes as a kubeconfig. Asks for no credentials, which would run its commands. */
#include "kube/credentials.h"
#include "kube/kubeconfig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_KUBECONFIG struct kubeconfig merged = { 0 };
    struct kubeconfig_choice choice = { 0 };
    struct error err = { 0 };

    if (kubeconfig_merge(&merged, "first", "/a", (const char *)data, size, &err) < 0 ||
        kubeconfig_merge(&merged, "second", "/b", (const char *)data, size, &err) < 0 ||
        kubeconfig_choose(&merged, &(struct kube_flags){ 0 }, &choice, &err) < 0)
        return 0;
    free(kubeconfig_data(choice.cluster, "certificate-authority-data"));
    kube_identity_free(kube_identity_new(choice.user, choice.cluster, false, &err));
    return 0;
}
