#include "agent/record.h"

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
    " \"fileIdentity\": \"1:2\", \"tenant\": \"team\", \"assumed\": true, \"untrusted\": true,"
    " \"fault\": \"why\", \"faultStoreId\": \"bb\", \"faultPayloadSha256\": \"ee\","
    " \"faultBlamesFile\": true, \"portWentDown\": true, \"objectUid\": \"o\","
    " \"allocatedNodes\": \"dfl-port.0\", \"programCount\": 7}";

static void test_version_1_opens_whole(void **state)
{
    json_auto_t *stored = json_loads(version_1, 0, NULL);
    struct port_record record;

    (void)state;
    record_from_json(stored, &record);
    assert_string_equal(record.claim.devices, "a,b");
    assert_string_equal(record.contents.tenant, "team");
    assert_true(record.grant.given);
    assert_int_equal(record.program_count, 7);

    json_auto_t *written = record_to_json(&record);
    assert_true(json_equal(written, stored));
}

static void test_wrong_types_read_as_empty(void **state)
{
    json_auto_t *stored = json_pack("{s:i, s:s, s:[]}", "mode", 1, "held", "true", "programCount");
    struct port_record record;

    (void)state;
    record_from_json(stored, &record);
    json_auto_t *written = record_to_json(&record);
    assert_int_equal(json_object_size(written), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_version_1_opens_whole),
        cmocka_unit_test(test_wrong_types_read_as_empty),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
