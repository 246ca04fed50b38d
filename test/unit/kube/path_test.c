#include "kube/path.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const struct kube_resource devices = { "kubefpga.io/v1alpha1", "fpgadevices" };

static const struct {
    struct kube_target target;
    const char *path;
} cases[] = {
    { { &kube_pods, .namespace = "" }, "/api/v1/pods" },
    { { &kube_pods, .namespace = "team", .name = "a" }, "/api/v1/namespaces/team/pods/a" },
    { { &devices, .name = "n-0", .subresource = "status" },
      "/apis/kubefpga.io/v1alpha1/fpgadevices/n-0/status" },
    { { &kube_nodes, .name = "../secrets?x#" }, "/api/v1/nodes/..%2Fsecrets%3Fx%23" },
    { { &kube_pods, .label_selector = "a/b=c", .field_selector = "x!=y&z" },
      "/api/v1/pods?labelSelector=a%2Fb%3Dc&fieldSelector=x%21%3Dy%26z" },
    { { &kube_pods, .dry_run = true }, "/api/v1/pods?dryRun=All" },
};

static void targets_become_escaped_paths(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_BUFFER struct buffer path = { 0 };

        kube_path_append(&path, &cases[i].target);
        assert_string_equal(path.data, cases[i].path);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(targets_become_escaped_paths) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
