#include "../base/scratch.h"
#include "kubelet/grpc_server.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/file.h>
#include <kubefpga/base/sysfs.h>
#include <kubefpga/kubelet/plugins.h>

#include <deviceplugin.pb-c.h>
#include <podresources.pb-c.h>
#include <setjmp.h>
#include <stdarg.h>
#include <unistd.h>

#include <cmocka.h>

enum {
    PATIENCE_MS = 20000,
    /* The grace of an empty resource, and the registrar's next look. */
    RETIREMENT_MS = 2000 + 1000,
};

static struct {
    struct kubelet_plugins *plugins;
    _Atomic bool started;
    _Atomic bool released;
    _Atomic int lists;
} rig;

/* Heeds no caller, like one that waits for the API server. */
static int hang(void *context, const struct kubelet_request *request, struct error *err)
{
    (void)context, (void)request, (void)err;
    rig.started = true;
    while (!rig.released)
        usleep(1000);
    return 0;
}

static int hang_allocating(void *context, const struct kubelet_request *request,
                           struct kubelet_allocation *allocation, struct error *err)
{
    (void)allocation;
    return hang(context, request, err);
}

static int start_plugins(void **state)
{
    const struct kubelet_handlers handlers = { .allocate = hang_allocating, .pre_start = hang };
    struct error err = { 0 };

    rig.started = rig.released = false;
    scratch_enter(state);
    rig.plugins = kubelet_plugins_start(".", "test", &handlers, &err);
    return rig.plugins ? 0 : -1;
}

static int stop_plugins(void **state)
{
    rig.released = true;
    kubelet_plugins_stop(rig.plugins);
    return scratch_leave(state);
}

static void offer(const char *resource)
{
    kubelet_plugins_offer(rig.plugins, &(struct kubelet_device){ resource, "port", true, -1 }, 1);
}

static size_t count_sockets(void)
{
    AUTO_GLOB glob_t sockets = sysfs_glob(".", "test-*.sock");

    return sockets.gl_pathc;
}

static void await_sockets(size_t count)
{
    int64_t end_ms = clock_monotonic_ms() + PATIENCE_MS;

    while (count_sockets() != count && clock_monotonic_ms() < end_ms)
        usleep(1000);
    assert_int_equal(count_sockets(), count);
}

/* Leaves a handler running on the only socket, and gives up on it. */
static void abandon_a_call(const char *method, const ProtobufCMessage *request)
{
    AUTO_GLOB glob_t sockets = sysfs_glob(".", "test-*.sock");
    const struct grpc_call call = { sockets.gl_pathv[0], method, request,
                                    &plugin__empty__descriptor, 100 };
    int64_t end_ms = clock_monotonic_ms() + PATIENCE_MS;
    struct error err = { 0 };

    while (!rig.started && clock_monotonic_ms() < end_ms)
        assert_null(grpc_client_call(&call, &err));
    assert_true(rig.started);
}

static void a_hung_call_on_an_unused_resource_holds_up_no_other(void **state)
{
    const Plugin__DeviceIds devices = PLUGIN__DEVICE_IDS__INIT;

    (void)state;
    offer("example.com/old");
    await_sockets(1);
    abandon_a_call("/v1beta1.DevicePlugin/PreStartContainer", &devices.base);

    /* Nothing shows that a plugin was spared, so this waits until it would have gone. */
    kubelet_plugins_offer(rig.plugins, NULL, 0);
    usleep((RETIREMENT_MS + 200) * 1000);
    offer("example.com/new");
    await_sockets(2);

    rig.released = true;
    await_sockets(1);
}

static int count_list(void *context, const ProtobufCMessage *request, struct buffer *response,
                      struct error *err)
{
    const Resources__List list = RESOURCES__LIST__INIT;

    (void)context, (void)request, (void)err;
    rig.lists++;
    grpc_frame(&list.base, response);
    return 0;
}

static int list_pods(struct error *err)
{
    struct kubelet_assignments listed = { 0 };
    int result = kubelet_plugins_list(rig.plugins, "resources", "example.com/", &listed, err);

    kubelet_assignments_release(&listed);
    return result;
}

static void kubelet_gets_no_list_while_an_allocation_is_unanswered(void **state)
{
    static const struct grpc_method methods[] = {
        { "/v1.PodResourcesLister/List", &resources__list_request__descriptor, count_list },
        { 0 },
    };
    struct grpc_server *kubelet = grpc_server_start(methods, NULL);
    Plugin__DeviceIds devices = PLUGIN__DEVICE_IDS__INIT;
    Plugin__AllocateRequest request = PLUGIN__ALLOCATE_REQUEST__INIT;
    struct error err = { 0 };

    (void)state;
    request.containers = (Plugin__DeviceIds *[]){ &devices };
    request.n_containers = 1;
    assert_int_equal(file_make_directories("resources", 0700, &err), 0);
    assert_int_equal(grpc_server_listen(kubelet, "resources/kubelet.sock", &err), 0);
    offer("example.com/device");
    await_sockets(1);
    abandon_a_call("/v1beta1.DevicePlugin/Allocate", &request.base);

    assert_int_equal(list_pods(&err), -1);
    assert_string_equal(err.text, "kubelet is still allocating devices");
    assert_int_equal(rig.lists, 0);

    rig.released = true;
    assert_int_equal(list_pods(&err), 0);
    assert_int_equal(rig.lists, 1);
    grpc_server_stop(kubelet);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_hung_call_on_an_unused_resource_holds_up_no_other,
                                        start_plugins, stop_plugins),
        cmocka_unit_test_setup_teardown(kubelet_gets_no_list_while_an_allocation_is_unanswered,
                                        start_plugins, stop_plugins),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
