#include <kubefpga/port/stored.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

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

        json_auto_t *written = port_table_to_json(&table);
        assert_true(json_equal(written, stored));
    }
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
        cmocka_unit_test(test_wrong_types_read_as_empty),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
