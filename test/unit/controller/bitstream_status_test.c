#include "controller/bitstream_status.h"

#include <kubefpga/objects/bitstream_report.h>
#include <kubefpga/objects/condition.h>

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/*
 * A letter stands for a device: R ready, D downloading, F failed, S silent so far, O ready for an
 * older digest, U unhealthy but ready, G gone for good, X of another interface.
 */
static struct device *make_device(size_t node, char kind)
{
    json_t *reports = json_array();

    if (!strchr("SGX", kind))
        json_array_append_new(reports, bitstream_report_to_json("fft", kind == 'O' ? "old" : "new",
                                                                kind == 'F'   ? "DiskFull"
                                                                : kind == 'D' ? "Downloading"
                                                                              : "Ready",
                                                                ""));

    json_auto_t *object =
        json_pack("{s:{s:o}, s:{s:s, s:b, s:o}}", "spec", "nodeName", json_sprintf("n%zu", node),
                  "status", "interfaceId", kind == 'X' ? "other" : "ours", "healthy",
                  !strchr("UG", kind), "bitstreams", reports);
    return device_from_json(object);
}

enum {
    MAX_NODES = 8,
    MAX_DEVICES = 4,
};

/* A node whose letters follow a "-" is down. */
static json_t *status_on(const struct declarations *declared, const char *const *kinds)
{
    const struct device *devices[MAX_NODES][MAX_DEVICES];
    struct fleet_node nodes[MAX_NODES];
    size_t count = 0;

    for (; kinds[count]; count++) {
        bool down = kinds[count][0] == '-';
        const char *letters = kinds[count] + down;

        nodes[count] = (struct fleet_node){ "node", NULL, down, devices[count], strlen(letters) };
        for (size_t i = 0; letters[i]; i++)
            devices[count][i] = make_device(count, letters[i]);
    }

    AUTO_NODE_SAMPLES struct node_samples samples = node_samples_of(nodes, count);
    const struct bitstream_pass pass = { declared, &(struct map){ 0 }, &samples,
                                         &(struct trial_ground){ 0 } };
    json_t *status = bitstream_status(&pass, 0);
    for (size_t node = 0; node < count; node++) {
        for (size_t i = 0; i < nodes[node].count; i++)
            device_free((struct device *)devices[node][i]);
    }
    return status;
}

static void nodes_are_counted_once_each(void **state)
{
    static const struct {
        const char *nodes[MAX_NODES];
        const char *ready;
        const char *reason;
        int failed;
        size_t listed;
    } cases[] = {
        { { "RRRR", "XR", "XX" }, "2/2", "Staged", 0, 0 },
        { { "U", "G", "GR" }, "2/2", "Staged", 0, 0 },
        { { "R", "D", "SS", "SR" }, "2/4", "Downloading", 0, 0 },
        { { "O" }, "0/1", "Downloading", 0, 0 },
        { { "X", "G" }, "0/0", "NoMatchingCard", 0, 0 },
        { { "R", "-S", "-F", "-R" }, "1/1", "Staged", 0, 0 },
        { { "-R" }, "0/0", "NoMatchingCard", 0, 0 },
        { { "D", "FF" }, "0/2", "DiskFull", 1, 1 },
        { { "F", "F", "F", "F", "F", "F", "R" }, "1/7", "DiskFull", 6, 5 },
        { { "R", "R", "R", "F", "R", "R", "R" }, "6/7", "DiskFull", 1, 1 },
    };
    json_auto_t *object = json_pack("{s:{s:s}, s:{s:s, s:s}, s:{s:{s:s, s:s}}}", "metadata", "name",
                                    "fft", "spec", "interfaceId", "ours", "sha256", "new", "status",
                                    "rollout", "sha256", "new", "state", "Proven");
    struct declaration declaration = declaration_from_json(object);
    const struct declarations declared = { .items = &declaration, .count = 1 };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        json_auto_t *status = status_on(&declared, cases[i].nodes);
        const json_t *ready = condition_find(JSON_AT(status, "conditions"), "Ready");

        assert_string_equal(JSON_TEXT_AT(status, "ready"), cases[i].ready);
        assert_string_equal(JSON_TEXT_AT(ready, "reason"), cases[i].reason);
        assert_int_equal(json_integer_value(JSON_AT(status, "failedNodes")), cases[i].failed);
        assert_int_equal(json_array_size(JSON_AT(status, "failures")), cases[i].listed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(nodes_are_counted_once_each) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
