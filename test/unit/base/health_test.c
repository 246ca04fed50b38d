#include <kubefpga/base/health.h>

#include <kubefpga/base/file.h>
#include <kubefpga/base/listener.h>
#include <kubefpga/base/text.h>

#include <arpa/inet.h>
#include <errno.h>
#include <stdatomic.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void a_listener_refuses_bad_and_taken_addresses(void **state __attribute__((unused)))
{
    static const char *const bad[] = {
        "", "9443", "127.0.0.1:", ":http", ":65536", ":-1", "[::1]"
    };
    struct error err = { 0 };
    AUTO_CLOSE int fd = listener_open("127.0.0.1:0", &err);
    AUTO_FREE char *taken = xasprintf("[127.0.0.1]:%d", listener_port(fd));

    assert_int_equal(listener_open(taken, &err), -1);
    assert_int_equal(err.code, EADDRINUSE);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
        assert_int_equal(listener_open(bad[i], &err), -1);
        assert_non_null(strstr(err.text, "is not an address"));
    }
}

static int check_ready(void *ready, struct error *why_not)
{
    return atomic_load((atomic_bool *)ready) ? 0 : error_set(why_not, "warming up");
}

static int free_port(void)
{
    struct error err = { 0 };
    AUTO_CLOSE int fd = listener_open("127.0.0.1:0", &err);

    return listener_port(fd);
}

static void expect_answer(int port, const char *request, const char *status, const char *body)
{
    struct sockaddr_in address = { .sin_family = AF_INET,
                                   .sin_port = htons(port),
                                   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM, 0);
    AUTO_FREE char *text = xasprintf("%s HTTP/1.0\r\n\r\n", request);
    AUTO_BUFFER struct buffer answer = { 0 };
    struct error err = { 0 };

    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(file_write_all(fd, text, strlen(text)), 0);
    assert_int_equal(file_read_fd(fd, "answer", 65536, &answer, &err), 0);
    assert_memory_equal(answer.data + strlen("HTTP/1.1 "), status, 3);
    assert_non_null(strstr(answer.data, body));
}

static void the_server_answers_its_three_paths(void **state __attribute__((unused)))
{
    atomic_bool ready = false;
    struct error err = { 0 };
    int port = free_port();
    AUTO_FREE char *address = xasprintf("127.0.0.1:%d", port);
    AUTO(health_server_stop)
    struct health_server *server = health_server_start(address, check_ready, &ready, &err);

    assert_non_null(server);
    expect_answer(port, "GET /healthz", "200", "ok\n");
    expect_answer(port, "GET /readyz", "503", "warming up\n");
    atomic_store(&ready, true);
    expect_answer(port, "GET /readyz", "200", "ok\n");
    expect_answer(port, "GET /metrics", "200", "kubefpga_build_info{version=");
    expect_answer(port, "GET /", "404", "/healthz");
    expect_answer(port, "DELETE /healthz", "405", "only GET");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_listener_refuses_bad_and_taken_addresses),
        cmocka_unit_test(the_server_answers_its_three_paths),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
