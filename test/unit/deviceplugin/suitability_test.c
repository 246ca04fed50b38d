#include "deviceplugin/suitability.h"

#include <kubefpga/base/text.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define AFU "d8424dc4a4a3c413f89e433683f9040b"

/* Each is asked for a pod of namespace "ours". */
static const struct port_case {
    const char *name;
    const char *af_function;
    const char *tenant;
    const char *reserved_for;
    enum contents_state contents;
    bool last_pod_runs;
    enum suitability suits;
} cases[] = {
    { "an unused port", "", .suits = SUITS_ANYONE },
    { "another's port, which region mode loads", "", "theirs", .suits = SUITS_ANYONE },
    { "a card that nobody has reserved yet", "", .reserved_for = "", .suits = SUITS_ANYONE },
    { "our reserved card", "", .reserved_for = "ours", .suits = SUITS_OWN },
    { "another's reserved card", "", .reserved_for = "theirs", .suits = SUITS_NOT },
    { "our card, where the last pod runs", "", .reserved_for = "ours", .last_pod_runs = true,
      .suits = SUITS_LATER },
    { "af: unused and loaded by hand", AFU, .suits = SUITS_ANYONE },
    { "af: ours and loaded by hand", AFU, "ours", .suits = SUITS_OWN },
    { "af: another's and loaded by hand", AFU, "theirs", .suits = SUITS_WITH_FILE },
    { "af: another's and loaded from a file", AFU, "theirs", .contents = CONTENTS_LOADED,
      .suits = SUITS_ANYONE },
    { "af: untrusted", AFU, "ours", .contents = CONTENTS_UNKNOWN, .suits = SUITS_WITH_FILE },
};

static void check_case(void **state)
{
    const struct port_case *test = *state;
    struct port port = { .seen.afu_id = AFU, .present = true, .contents.state = test->contents };
    const struct port_table table = { .reload_between_namespaces = true,
                                      .ports = &port,
                                      .count = 1 };

    TEXT_COPY(port.contents.tenant, test->tenant);
    if (test->reserved_for) {
        port.seen.memory = FPGA_MEMORY_UNCLEARABLE;
        port.memory.is_reserved = true;
        TEXT_COPY(port.memory.use.namespace, test->reserved_for);
    }
    assert_int_equal(
        suitability_judge(&table, &port, "ours", test->af_function, test->last_pod_runs),
        test->suits);
}

static void no_worse_port_competes_than_is_needed(void **state)
{
    const enum suitability ports[] = { SUITS_NOT, SUITS_ANYONE, SUITS_OWN, SUITS_ANYONE };
    const enum suitability by_size[] = { SUITS_OWN, SUITS_ANYONE, SUITS_ANYONE, SUITS_NOT };

    (void)state;
    for (size_t size = 1; size <= ARRAY_SIZE(ports); size++)
        assert_int_equal(suitability_cutoff(ports, ARRAY_SIZE(ports), size), by_size[size - 1]);
}

int main(void)
{
    struct CMUnitTest tests[ARRAY_SIZE(cases) + 1] = {
        cmocka_unit_test(no_worse_port_competes_than_is_needed),
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        tests[i + 1] =
            (struct CMUnitTest){ cases[i].name, check_case, NULL, NULL, (void *)&cases[i] };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
