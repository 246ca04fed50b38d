#include <kubefpga/pki/pki.h>

#include <kubefpga/base/text.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    NOW = 1800000000,
    DAY = 86400,
};

static const char *const hosts[] = { "webhook.ns.svc", "::1" };

static struct pki_pair *authority_until(int64_t expires)
{
    struct error err = { 0 };
    struct pki_pair *authority = pki_authority_new(NOW, expires, &err);

    assert_string_equal(err.text, "");
    return authority;
}

static void a_certificate_never_outlives_its_authority(void **state)
{
    struct error err = { 0 };
    AUTO(pki_pair_free) struct pki_pair *ca = authority_until(NOW + DAY);
    AUTO(pki_pair_free) struct pki_pair *brief = pki_issue(ca, hosts, 2, NOW, NOW + 5, &err);
    AUTO(pki_pair_free) struct pki_pair *capped = pki_issue(ca, hosts, 2, NOW, NOW + 2 * DAY, &err);

    (void)state;
    assert_int_equal(brief->expires, NOW + 5);
    assert_int_equal(capped->expires, NOW + DAY);
    assert_null(pki_issue(ca, hosts, 2, NOW + DAY, NOW + 2 * DAY, &err));
    assert_string_equal(err.text, "the CA has expired");
}

static void only_a_whole_authority_is_parsed(void **state)
{
    struct error err = { 0 };
    AUTO(pki_pair_free) struct pki_pair *ca = authority_until(NOW + DAY);
    AUTO(pki_pair_free) struct pki_pair *other = authority_until(NOW + DAY);
    AUTO(pki_pair_free) struct pki_pair *leaf = pki_issue(ca, hosts, 2, NOW, NOW + 5, &err);
    AUTO(pki_pair_free) struct pki_pair *read = pki_authority_parse(ca->certificate, ca->key, &err);
    const struct {
        const char *certificate, *key, *complaint;
    } cases[] = {
        { "", ca->key, "cannot read the certificate" },
        { ca->certificate, "", "cannot read the key" },
        { ca->certificate, other->key, "the key is not the certificate's" },
        { leaf->certificate, leaf->key, "the certificate is not a CA's" },
    };

    (void)state;
    assert_string_equal(read->certificate, ca->certificate);
    assert_int_equal(read->expires, NOW + DAY);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_null(pki_authority_parse(cases[i].certificate, cases[i].key, &err));
        if (!text_starts_with(err.text, cases[i].complaint))
            fail_msg("expected \"%s\", got \"%s\"", cases[i].complaint, err.text);
    }
}

static void a_bundle_loses_only_own_authorities_that_have_expired(void **state)
{
    static const char damaged[] = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    AUTO(pki_pair_free) struct pki_pair *old = authority_until(NOW + 1);
    AUTO(pki_pair_free) struct pki_pair *kept = authority_until(NOW + DAY);
    AUTO(pki_pair_free) struct pki_pair *added = authority_until(NOW + DAY);
    struct error err = { 0 };
    AUTO(pki_pair_free) struct pki_pair *other = pki_issue(old, hosts, 2, NOW, NOW + 1, &err);
    AUTO_FREE char *rest =
        xasprintf("# x\n%s%s%s# y", damaged, other->certificate, kept->certificate);
    AUTO_FREE char *before = xasprintf("%s%s", old->certificate, rest);
    AUTO_FREE char *after = pki_bundle_without_own(before, NOW + 2);

    (void)state;
    assert_true(pki_bundle_contains(before, kept));
    assert_false(pki_bundle_contains(before, added));
    assert_false(pki_bundle_contains("", added));
    assert_int_equal(pki_bundle_expiry(before), NOW + DAY);
    assert_int_equal(pki_bundle_expiry(damaged), 0);
    assert_true(pki_bundle_contains_other(before, kept, NOW));
    assert_false(pki_bundle_contains_other(before, kept, NOW + 2));
    assert_string_equal(after, rest);
}

static void hosts_are_names_or_addresses(void **state)
{
    static const struct {
        const char *host;
        bool valid;
    } cases[] = {
        { "a.b-c.svc", true }, { "*.example.com", true }, { "10.0.0.1", true }, { "fd00::1", true },
        { "", false },         { "a..b", false },         { "a,DNS:b", false }, { "a:443", false },
        { "[::1]", false },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        if (pki_host_is_valid(cases[i].host) != cases[i].valid)
            fail_msg("misjudged \"%s\"", cases[i].host);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_certificate_never_outlives_its_authority),
        cmocka_unit_test(only_a_whole_authority_is_parsed),
        cmocka_unit_test(a_bundle_loses_only_own_authorities_that_have_expired),
        cmocka_unit_test(hosts_are_names_or_addresses),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
