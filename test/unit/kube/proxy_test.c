#include <kubefpga/kube/proxy.h>

#include <kubefpga/base/text.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static const struct exemption {
    const char *no_proxy;
    const char *url;
    bool is_direct;
} exemptions[] = {
    { "", "https://api.lab.example", false },
    { "other.example, *", "https://api.lab.example", true },
    { "lab.example", "https://lab.example", true },
    { "lab.example", "https://api.lab.example", true },
    { "lab.example", "https://biglab.example", false },
    { "LAB.example", "https://api.lab.EXAMPLE/path", true },
    { ".lab.example", "https://api.lab.example", true },
    { ".lab.example", "https://lab.example", false },
    { "*.lab.example", "https://a.b.lab.example", true },
    { "*.lab.example", "https://lab.example", false },
    { " a.example ,,lab.example ", "https://lab.example", true },
    { "lab.example:6443", "https://lab.example:6443", true },
    { "lab.example:6443", "https://lab.example", false },
    { "lab.example:443", "https://lab.example", true },
    { ":443", "https://lab.example", false },
    { "192.0.2.7", "https://192.0.2.7:6443", true },
    { "2.7", "https://192.0.2.7", false },
    { "192.0.2.7:6443", "https://192.0.2.7:6443", true },
    { "192.0.2.0/25", "https://192.0.2.127", true },
    { "192.0.2.0/25", "https://192.0.2.128", false },
    { "192.0.2.0/", "https://192.0.2.1", false },
    { "192.0.2.0/33", "https://192.0.2.0", false },
    { "0.0.0.0/0", "https://lab.example", false },
    { "::/0", "https://192.0.2.1", false },
    { "2001:db8::1", "https://[2001:DB8:0::1]:6443", true },
    { "[2001:db8::1]:6443", "https://[2001:db8::1]:6443", true },
    { "[2001:db8::1]:443", "https://[2001:db8::1]:6443", false },
    { "2001:db8::/33", "https://[2001:db8:7fff::1]", true },
    { "2001:db8::/33", "https://[2001:db8:8000::1]", false },
    { "", "https://localhost:6443", true },
    { "", "https://127.8.0.1", true },
    { "", "https://[::1]", true },
};

static void no_proxy_is_read_as_go_reads_it(void **state)
{
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(exemptions); i++) {
        const struct exemption *row = &exemptions[i];

        clearenv();
        setenv("HTTPS_PROXY", "proxy", 1);
        setenv("NO_PROXY", row->no_proxy, 1);
        if (!text_equal(kube_proxy_for(row->url), row->is_direct ? "" : "proxy"))
            fail_msg("NO_PROXY=%s for %s", row->no_proxy, row->url);
    }
}

static void the_scheme_chooses_and_upper_case_wins(void **state)
{
    (void)state;
    clearenv();
    setenv("http_proxy", "lower", 1);
    assert_string_equal(kube_proxy_for("https://lab.example"), "");
    assert_string_equal(kube_proxy_for("http://lab.example"), "lower");
    setenv("HTTP_PROXY", "upper", 1);
    assert_string_equal(kube_proxy_for("http://lab.example"), "upper");
    setenv("NO_PROXY", "", 1);
    setenv("no_proxy", "lab.example", 1);
    assert_string_equal(kube_proxy_for("http://lab.example"), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_proxy_is_read_as_go_reads_it),
        cmocka_unit_test(the_scheme_chooses_and_upper_case_wins),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
