/* test/dra asks a real containerd 1.7. These are the runtimes that the tests do not have. */
#include "../base/scratch.h"
#include "kubelet/grpc_server.h"

#include <kubefpga/base/text.h>
#include <kubefpga/kubelet/runtime.h>

#include <cri.pb-c.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SOCKET "runtime.sock"

/* The context is the runtime's settings, or NULL where it shows none. */
static int answer_status(void *context, const ProtobufCMessage *request, struct buffer *response,
                         struct error *err)
{
    Cri__Detail detail = CRI__DETAIL__INIT;
    Cri__Detail *details[] = { &detail };
    Cri__Status status = CRI__STATUS__INIT;

    (void)err;
    detail.key = "config";
    detail.json = context;
    status.details = details;
    status.n_details = context && ((const Cri__StatusRequest *)request)->verbose;
    grpc_frame(&status.base, response);
    return 0;
}

static void test_a_runtime_is_judged_by_its_settings(void **state)
{
    static const struct grpc_method methods[] = {
        { "/runtime.v1.RuntimeService/Status", &cri__status_request__descriptor, answer_status },
        { 0 },
    };
    static const struct {
        char *settings;
        enum runtime_cdi expected;
    } cases[] = {
        { "{\"containerd\": {}, \"enableCDI\": true}", RUNTIME_CDI_ON },
        { "{\"containerd\": {}, \"enableCDI\": false}", RUNTIME_CDI_OFF },
        { "{\"containerd\": {}}", RUNTIME_CDI_ABSENT },
        { "{\"sandboxImage\": \"pause\"}", RUNTIME_CDI_ON },
        { NULL, RUNTIME_CDI_ON },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct grpc_server *server = grpc_server_start(methods, cases[i].settings);
        struct error err = { 0 };
        enum runtime_cdi answer = RUNTIME_CDI_UNKNOWN;

        assert_int_equal(grpc_server_listen(server, SOCKET, &err), 0);
        /* A busy machine may miss the call's short deadline. */
        for (int tries = 0; tries < 20 && answer == RUNTIME_CDI_UNKNOWN; tries++)
            answer = runtime_ask_cdi(SOCKET, &err);
        grpc_server_stop(server);
        assert_int_equal(answer, cases[i].expected);
    }
}

static void test_a_runtime_that_is_not_there_is_unknown(void **state)
{
    struct error err = { 0 };

    (void)state;
    assert_int_equal(runtime_ask_cdi("absent.sock", &err), RUNTIME_CDI_UNKNOWN);
    assert_non_null(strstr(err.text, "absent.sock"));
}

static void test_each_refusal_says_what_to_set(void **state)
{
    static const struct {
        enum runtime_cdi answer;
        const char *version;
        const char *remedy; /* NULL where containers get their devices */
    } cases[] = {
        { RUNTIME_CDI_ON, "containerd://1.7.24", NULL },
        { RUNTIME_CDI_OFF, "containerd://2.1.0", "enable_cdi = true" },
        { RUNTIME_CDI_ABSENT, "containerd://1.6.20", "install 1.7" },
        { RUNTIME_CDI_ABSENT, "containerd://2.4.0", NULL },
        { RUNTIME_CDI_UNKNOWN, "containerd://1.7.24", "agent.runtimeSocket" },
        { RUNTIME_CDI_UNKNOWN, "containerd://2.1.0", NULL },
        { RUNTIME_CDI_UNKNOWN, "cri-o://1.34.0", NULL },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error err = { 0 };

        assert_int_equal(runtime_check_cdi(cases[i].answer, cases[i].version, &err),
                         cases[i].remedy ? -1 : 0);
        assert_true(!cases[i].remedy || strstr(err.text, cases[i].remedy));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_runtime_is_judged_by_its_settings),
        cmocka_unit_test(test_a_runtime_that_is_not_there_is_unknown),
        cmocka_unit_test(test_each_refusal_says_what_to_set),
    };

    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
