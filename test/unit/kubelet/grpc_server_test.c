#include "../base/scratch.h"
#include "kubelet/grpc_server.h"

#include <kubefpga/base/clock.h>
#include <kubefpga/base/text.h>

#include <deviceplugin.pb-c.h>
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cmocka.h>

#define SOCKET "server.sock"

enum {
    PATIENCE_MS = 20000,
    CROWD = 50,
};

/* What the handlers and the test share. */
static struct {
    struct grpc_server *server;
    _Atomic int started;
    _Atomic int ended;
    _Atomic bool released;
    _Atomic int failure_code;
    _Atomic int failed_accepts;
} rig;

static const Plugin__Empty empty = PLUGIN__EMPTY__INIT;

#define AWAIT(condition)                                                                           \
    for (int64_t end_ms = clock_monotonic_ms() + PATIENCE_MS; !(condition); usleep(1000)) {        \
        if (clock_monotonic_ms() > end_ms)                                                         \
            fail_msg("never saw %s", #condition);                                                  \
    }

/* Takes libc's place, to count the server's attempts. */
int accept4(int fd, __SOCKADDR_ARG addr, socklen_t *addr_len, int flags)
{
    int accepted = (int)syscall(SYS_accept4, fd, addr.__sockaddr__, addr_len, flags);

    rig.failed_accepts += accepted < 0 && errno == EMFILE;
    return accepted;
}

static int answer(void *context, const ProtobufCMessage *request, struct buffer *response,
                  struct error *err)
{
    (void)context;
    if (rig.failure_code != 0)
        return error_set_code(err, rig.failure_code, "100%% on purpose");
    grpc_frame(request, response);
    return 0;
}

/* Heeds no caller, like one that is stuck on a card. */
static int hang(void *context, const ProtobufCMessage *request, struct buffer *response,
                struct error *err)
{
    rig.started++;
    while (!rig.released)
        usleep(1000);
    rig.ended++;
    return answer(context, request, response, err);
}

static int wait_for_caller(void *context, const ProtobufCMessage *request, struct buffer *response,
                           struct error *err)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;

    LOCK_SCOPE(&mutex);
    rig.started++;
    while (!rig.released && caller_wait_until(grpc_server_caller(), &never, &mutex, INT64_MAX))
        continue;
    rig.ended++;
    return answer(context, request, response, err);
}

static const struct grpc_method methods[] = {
    { "/test/Answer", &plugin__empty__descriptor, answer },
    { "/test/Hang", &plugin__empty__descriptor, hang },
    { "/test/Wait", &plugin__empty__descriptor, wait_for_caller },
    { 0 },
};

static int start_server(void **state)
{
    struct error err = { 0 };

    memset(&rig, 0, sizeof rig);
    scratch_enter(state);
    rig.server = grpc_server_start(methods, NULL);
    return grpc_server_listen(rig.server, SOCKET, &err);
}

static int stop_server(void **state)
{
    rig.released = true;
    if (rig.server)
        grpc_server_stop(rig.server);
    return scratch_leave(state);
}

static struct error call(const char *method)
{
    const struct grpc_call unary = { SOCKET, method, &empty.base, empty.base.descriptor,
                                     PATIENCE_MS };
    struct error result = { .code = GRPC_OK };
    AUTO(grpc_message_free) ProtobufCMessage *response = grpc_client_call(&unary, &result);

    assert_true((response != NULL) == (result.code == GRPC_OK));
    return result;
}

/* Returns once the server has acted on all that was sent to it before. */
static void settle(void)
{
    assert_int_equal(call("/test/Answer").code, GRPC_OK);
}

/* A client that makes many calls on one connection, as kubelet does. */
struct client {
    struct grpc_link link;
    int statuses[17]; /* how often each came, by its number on the wire */
};

static int count_status(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                        size_t name_length, const uint8_t *value, size_t value_length,
                        uint8_t flags, void *user_data)
{
    struct client *client = user_data;

    (void)session, (void)frame, (void)name_length, (void)value_length, (void)flags;
    if (text_equal((const char *)name, "grpc-status")) {
        size_t number = strtoul((const char *)value, NULL, 10);

        assert_true(number < ARRAY_SIZE(client->statuses));
        client->statuses[number]++;
    }
    return 0;
}

static void client_new(struct client *client)
{
    nghttp2_session_callbacks *callbacks = NULL;

    *client = (struct client){ .link.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0) };
    nghttp2_session_callbacks_new(&callbacks);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, count_status);
    nghttp2_session_client_new(&client->link.session, callbacks, client);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_submit_settings(client->link.session, NGHTTP2_FLAG_NONE, NULL, 0);
}

static void client_connect(const struct client *client)
{
    const struct sockaddr_un address = { .sun_family = AF_UNIX, .sun_path = SOCKET };

    assert_int_equal(connect(client->link.fd, (const struct sockaddr *)&address, sizeof address),
                     0);
}

static void client_open(struct client *client)
{
    client_new(client);
    client_connect(client);
}

static ssize_t read_empty_message(nghttp2_session *session, int32_t stream_id, uint8_t *frame,
                                  size_t size, uint32_t *flags, nghttp2_data_source *source,
                                  void *client)
{
    AUTO_BUFFER struct buffer message = { 0 };

    (void)session, (void)stream_id, (void)source, (void)client;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    grpc_frame(&empty.base, &message);
    return grpc_take_bytes(&message, frame, size);
}

/* Returns the call's stream. */
static int32_t client_send(struct client *client, const char *method, const char *timeout)
{
    const nghttp2_nv headers[] = {
        grpc_header(":method", "POST"),       grpc_header(":scheme", "http"),
        grpc_header(":path", method),         grpc_header(":authority", "localhost"),
        grpc_header("grpc-timeout", timeout),
    };
    const nghttp2_data_provider body = { .read_callback = read_empty_message };
    int32_t stream = nghttp2_submit_request(client->link.session, NULL, headers,
                                            ARRAY_SIZE(headers), &body, NULL);

    assert_true(grpc_link_pump(&client->link));
    return stream;
}

static void client_cancel(struct client *client, int32_t stream)
{
    nghttp2_submit_rst_stream(client->link.session, NGHTTP2_FLAG_NONE, stream, NGHTTP2_CANCEL);
    assert_true(grpc_link_pump(&client->link));
}

static int client_count(struct client *client, enum grpc_status status)
{
    grpc_link_pump(&client->link);
    return client->statuses[status - GRPC_OK];
}

static void a_status_reaches_the_caller_and_other_codes_do_not(void **state)
{
    static const struct {
        int code;
        int on_the_wire;
    } cases[] = {
        { GRPC_UNAVAILABLE, 14 },
        { GRPC_INVALID_ARGUMENT, 3 },
        { EFAULT, 2 },
        { 404, 2 },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        rig.failure_code = cases[i].code;

        struct error result = call("/test/Answer");
        assert_int_equal(result.code - GRPC_OK, cases[i].on_the_wire);
        assert_string_equal(result.text, "100% on purpose");
    }
    assert_int_equal(call("/test/Absent").code, GRPC_UNIMPLEMENTED);
}

static void calls_beyond_the_bound_take_their_turn_and_hold_up_no_other_method(void **state)
{
    struct client client;

    (void)state;
    client_open(&client);
    for (int i = 0; i < CROWD; i++)
        client_send(&client, "/test/Hang", "1H");
    AWAIT(rig.started >= GRPC_MAX_HANDLERS_PER_METHOD);
    settle();
    assert_int_equal(rig.started, GRPC_MAX_HANDLERS_PER_METHOD);

    rig.released = true;
    AWAIT(client_count(&client, GRPC_OK) == CROWD);
    grpc_link_close(&client.link);
}

static void no_handler_starts_for_a_caller_that_has_given_up(void **state)
{
    struct client client;
    struct client leaver;

    (void)state;
    client_open(&client);
    for (int i = 0; i < GRPC_MAX_HANDLERS_PER_METHOD; i++)
        client_send(&client, "/test/Hang", "1H");
    AWAIT(rig.started == GRPC_MAX_HANDLERS_PER_METHOD);

    client_open(&leaver);
    for (int i = 0; i < CROWD; i++) {
        client_cancel(&client, client_send(&client, "/test/Hang", "1H"));
        client_send(&leaver, "/test/Hang", "1H");
    }
    client_send(&client, "/test/Hang", "0n");
    settle();
    grpc_link_close(&leaver.link);
    settle();

    rig.released = true;
    AWAIT(client_count(&client, GRPC_OK) >= GRPC_MAX_HANDLERS_PER_METHOD);
    settle();
    assert_int_equal(rig.started, GRPC_MAX_HANDLERS_PER_METHOD);
    assert_int_equal(client_count(&client, GRPC_DEADLINE_EXCEEDED), 1);
    grpc_link_close(&client.link);
}

static void a_waiting_handler_ends_with_its_caller(void **state)
{
    struct client client;

    (void)state;
    client_open(&client);
    client_send(&client, "/test/Wait", "1H");
    int32_t cancelled = client_send(&client, "/test/Wait", "1H");
    client_send(&client, "/test/Wait", "1S");
    AWAIT(rig.started == 3 && rig.ended == 1);

    client_cancel(&client, cancelled);
    AWAIT(rig.ended == 2);
    grpc_link_close(&client.link);
    AWAIT(rig.ended == 3);
}

static void stopping_ends_the_waits_and_answers_every_call(void **state)
{
    struct client client;

    (void)state;
    client_open(&client);
    for (int i = 0; i < CROWD; i++)
        client_send(&client, "/test/Wait", "1H");
    settle();
    grpc_server_stop(STEAL(rig.server));

    assert_int_equal(rig.ended, GRPC_MAX_HANDLERS_PER_METHOD);
    assert_int_equal(client_count(&client, GRPC_OK), GRPC_MAX_HANDLERS_PER_METHOD);
    assert_int_equal(client_count(&client, GRPC_UNAVAILABLE), CROWD - GRPC_MAX_HANDLERS_PER_METHOD);
    grpc_link_close(&client.link);
}

static void without_a_descriptor_it_pauses_and_then_serves(void **state)
{
    enum {
        ATTEMPTS = 5
    };
    struct client client;
    struct rlimit usual;

    (void)state;
    client_new(&client);
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ STDERR_FILENO + 1, usual.rlim_max });

    int64_t began_ms = clock_monotonic_ms();
    client_connect(&client);
    client_send(&client, "/test/Answer", "1H");
    AWAIT(rig.failed_accepts >= ATTEMPTS);
    int attempts = rig.failed_accepts;
    int64_t passed_ms = clock_monotonic_ms() - began_ms;
    setrlimit(RLIMIT_NOFILE, &usual);

    AWAIT(client_count(&client, GRPC_OK) == 1);
    grpc_link_close(&client.link);
    /* A slow machine only makes this easier to meet. */
    assert_true(passed_ms / attempts >= 20);
}

static void timeouts(void **state)
{
    static const struct {
        const char *text;
        int64_t ms;
    } cases[] = {
        { "29999873u", 30000 }, { "1n", 1 },      { "0m", 0 },
        { "45S", 45000 },       { "2M", 120000 }, { "99999999H", 359999996400000 },
        { "100000000m", -1 },   { "", -1 },       { "S", -1 },
        { "-1S", -1 },          { "1", -1 },      { "1s", -1 },
        { "1Sx", -1 },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_int_equal(grpc_read_timeout_ms(cases[i].text), cases[i].ms);
}

#define SERVER_TEST(test) cmocka_unit_test_setup_teardown(test, start_server, stop_server)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SERVER_TEST(a_status_reaches_the_caller_and_other_codes_do_not),
        SERVER_TEST(calls_beyond_the_bound_take_their_turn_and_hold_up_no_other_method),
        SERVER_TEST(no_handler_starts_for_a_caller_that_has_given_up),
        SERVER_TEST(a_waiting_handler_ends_with_its_caller),
        SERVER_TEST(without_a_descriptor_it_pauses_and_then_serves),
        SERVER_TEST(stopping_ends_the_waits_and_answers_every_call),
        cmocka_unit_test(timeouts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
