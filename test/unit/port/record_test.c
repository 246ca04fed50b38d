#include <kubefpga/port/stored.h>

#include <kubefpga/mapping/resource.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define INTERFACE "69528db6eb31577a8c3668f9faa081f6"
#define AFU "d8424dc4a4a3c413f89e433683f9040b"

/* A port as format version 1 stores it. Every later agent must read all of this. */
static const char version_1[] =
    "{\"resource\": \"fpga.intel.com/region-ii\", \"mode\": \"region\", \"held\": true,"
    " \"holderNamespace\": \"team\", \"holderPod\": \"pod\", \"holderUid\": \"uid\","
    " \"allocatedAtMs\": 5, \"claimNamespace\": \"team\", \"claimPod\": \"pod\","
    " \"claimUid\": \"uid\", \"claimContainer\": \"main\", \"claimDevices\": \"a,b\","
    " \"claimedAt\": \"then\", \"granted\": true, \"grantedName\": \"nlb0\","
    " \"grantedInterfaceId\": \"ii\", \"grantedAfuId\": \"aa\", \"grantedRejectedDigests\": \"r\","
    " \"exclusiveFor\": \"uid\", \"storeId\": \"aa\", \"payloadSha256\": \"dd\", \"afuId\": \"aa\","
    " \"fileIdentity\": \"1:2\", \"tenant\": \"team\","
    " \"fault\": \"why\", \"faultStoreId\": \"bb\", \"faultPayloadSha256\": \"ee\","
    " \"faultBlamesFile\": true, \"portWentDown\": true, \"objectUid\": \"o\","
    " \"allocatedNodes\": \"dfl-port.0\", \"programCount\": 7}";

/* Takes the record. */
static json_t *state_with(json_t *record)
{
    return json_pack("{s:s, s:{s:o}}", "mode", "af", "ports", "0000:05:00.0-0", record);
}

static void test_version_1_opens_whole(void **state)
{
    static const struct {
        const char *flag;
        enum contents_state contents;
    } cases[] = {
        { NULL, CONTENTS_LOADED },
        { "assumed", CONTENTS_FOUND },
        { "untrusted", CONTENTS_UNKNOWN },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        json_t *record = json_loads(version_1, 0, NULL);
        json_auto_t *stored = state_with(record);
        AUTO_PORT_TABLE struct port_table table = { .node_name = "node" };

        if (cases[i].flag)
            json_object_set_new(record, cases[i].flag, json_true());
        port_table_restore(&table, stored);
        assert_int_equal(table.mode, NODE_MODE_AF);
        assert_int_equal(table.ports->mode, NODE_MODE_REGION);
        assert_int_equal(table.ports->holder, HOLDER_GRANTED);
        assert_int_equal(table.ports->contents.state, cases[i].contents);
        assert_string_equal(table.ports->claim.devices, "a,b");
        assert_string_equal(table.ports->contents.tenant, "team");
        assert_int_equal(table.ports->program_count, 7);

        /* The namespace that was on the port has also used the card's memory. */
        json_auto_t *written = port_table_to_json(&table);
        json_object_set_new(record, "lastNamespace", json_string("team"));
        json_object_set_new(record, "memoryNamespace", json_string("team"));
        assert_true(json_equal(written, stored));
    }
}

/* Its container must restart on what it has, although that is not what its resource names. */
static void test_a_grant_of_mode_af_gets_its_function(void **state)
{
    static const char *const loaded[] = { "", AFU, "40007c0623210742000ebc58df6f5343e668b03a" };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(loaded); i++) {
        json_auto_t *stored = state_with(
            json_pack("{s:s, s:s, s:s, s:b, s:s, s:s}", "mode", "af", "resource",
                      resource_af_name(INTERFACE, AFU).text, "claimUid", "uid", "granted", true,
                      "storeId", loaded[i], "afuId", loaded[i][0] ? AFU : ""));
        AUTO_PORT_TABLE struct port_table table = { .node_name = "node" };

        port_table_restore(&table, stored);
        assert_string_equal(table.ports->grant.interface_id, INTERFACE);
        assert_string_equal(table.ports->grant.afu_id, loaded[i][0] ? loaded[i] : AFU);
    }
}

static void test_a_reset_that_was_cut_short_goes_on_with_the_physical_function(void **state)
{
    json_auto_t *stored = state_with(json_pack("{s:b, s:s, s:b, s:b}", "leftForReset", true, "card",
                                               "0000:04:00.0", "started", true, "paused", true));
    AUTO_PORT_TABLE struct port_table table = { .node_name = "node" };

    (void)state;
    port_table_restore(&table, stored);
    assert_string_equal(table.ports->seen.card.id, "0000:04:00.0");
    json_auto_t *written = port_table_to_json(&table);
    assert_true(json_equal(written, stored));
}

static void test_wrong_types_read_as_empty(void **state)
{
    json_auto_t *stored =
        state_with(json_pack("{s:i, s:s, s:[]}", "mode", 1, "held", "true", "programCount"));
    json_auto_t *empty = state_with(json_object());
    AUTO_PORT_TABLE struct port_table table = { .node_name = "node" };

    (void)state;
    port_table_restore(&table, stored);
    json_auto_t *written = port_table_to_json(&table);
    assert_true(json_equal(written, empty));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_version_1_opens_whole),
        cmocka_unit_test(test_a_grant_of_mode_af_gets_its_function),
        cmocka_unit_test(test_a_reset_that_was_cut_short_goes_on_with_the_physical_function),
        cmocka_unit_test(test_wrong_types_read_as_empty),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
