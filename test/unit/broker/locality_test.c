#include <kubefpga/broker/locality.h>

#include "../base/scratch.h"

#include <kubefpga/base/text.h>
#include <kubefpga/fpga/emulated.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define LISTED "0000:05:00.0"
#define UNLISTED "0000:06:00.0"

static const char file[] = "<system version='1'>"
                           "  <cpu numaid='0'><nic><net name='eth0'/></nic></cpu>"
                           "  <cpu numaid='3'>"
                           "    <pci busid='ffff:ff:01.0'>"
                           "      <pci busid='" LISTED "'/>"
                           "      <pci busid='0000:20:00.0' class='0x030200'/>"
                           "    </pci>"
                           "  </cpu>"
                           "</system>";

static void add_card(struct locality *locality, const char *address, int numa_node)
{
    AUTO_FREE char *path = xasprintf("pci0000:00/%s", address);
    struct emulated_card card = {
        .index = -1, .ports = 1, .pci_path = path, .numa_node = numa_node
    };
    AUTO_FPGA_SCAN struct fpga_scan scan = { 0 };
    char made[FPGA_NAME_SIZE];
    struct error err = { 0 };

    TEXT_COPY(card.interface_id, "69528db6eb31577a8c3668f9faa081f6");
    TEXT_COPY(card.afu_id, "d8424dc4a4a3c413f89e433683f9040b");
    assert_int_equal(emulate_card(".", &card, made, &err), 0);
    assert_int_equal(fpga_scan(".", &scan, &err), 0);
    locality_refresh(locality, &scan);
}

static struct locality *start(const char *text)
{
    struct error err = { 0 };

    if (text)
        scratch_write("topology.xml", text);
    return locality_new(".", text ? "topology.xml" : "", &err);
}

static void assert_status(struct locality *locality, const char *address, const char *expected)
{
    json_auto_t *status = json_object();

    locality_add_status(locality, address, status);

    AUTO_FREE char *text = json_dumps(status, JSON_COMPACT);

    for (char *quote = strchr(text, '"'); quote; quote = strchr(quote, '"'))
        *quote = '\'';
    assert_string_equal(text, expected);
}

static void a_file_places_what_it_lists_and_sysfs_the_rest(void **state)
{
    AUTO(locality_free) struct locality *locality = start(file);

    (void)state;
    add_card(locality, LISTED, 0);
    assert_int_equal(locality_numa_node(locality, LISTED), 3);
    assert_status(locality, LISTED,
                  "{'nearestNic':{'name':'eth0','path':'SYS'},"
                  "'nearestGpu':{'pciAddress':'0000:20:00.0','path':'PIX'}}");
    assert_int_equal(locality_numa_node(locality, UNLISTED), -1);
    assert_status(locality, UNLISTED, "{}");

    add_card(locality, UNLISTED, 0);
    assert_int_equal(locality_numa_node(locality, UNLISTED), 0);
    assert_status(locality, UNLISTED,
                  "{'nearestNic':{'name':'eth0','path':'PHB'},"
                  "'nearestGpu':{'pciAddress':'0000:20:00.0','path':'SYS'}}");
}

static void a_file_without_numa_nodes_leaves_them_to_sysfs(void **state)
{
    AUTO(locality_free)
    struct locality *locality =
        start("<system version='2'><cpu numaid='-1'><pci busid='" LISTED "'/></cpu></system>");

    (void)state;
    add_card(locality, LISTED, 1);
    assert_int_equal(locality_numa_node(locality, LISTED), 1);
}

static void sysfs_alone_gives_the_numa_node(void **state)
{
    AUTO(locality_free) struct locality *locality = start(NULL);

    (void)state;
    add_card(locality, LISTED, 1);
    assert_int_equal(locality_numa_node(locality, LISTED), 1);
    assert_status(locality, LISTED, "{}");
}

static void candidates_get_their_place_and_nearness(void **state)
{
    static const char *const addresses[] = { LISTED, LISTED, UNLISTED, "0000:07:00.0", "gone" };
    AUTO(locality_free) struct locality *locality = start(file);
    struct choice_candidate placed[ARRAY_SIZE(addresses)] = { 0 };

    (void)state;
    add_card(locality, LISTED, 0);
    add_card(locality, UNLISTED, 0);
    locality_place(locality, LOCALITY_NEAR_GPU, addresses, placed, ARRAY_SIZE(placed));
    assert_int_equal(placed[0].nearness, TOPOLOGY_PIX);
    assert_int_equal(placed[2].nearness, TOPOLOGY_SYS);
    assert_int_equal(placed[3].nearness, TOPOLOGY_SYS);
    assert_int_equal(topology_path_between(&placed[0].place, &placed[1].place), TOPOLOGY_LOC);
    for (size_t i = 2; i < ARRAY_SIZE(placed); i++)
        assert_int_equal(topology_path_between(&placed[i - 1].place, &placed[i].place),
                         TOPOLOGY_SYS);

    locality_place(locality, LOCALITY_NEAR_NIC, addresses, placed, ARRAY_SIZE(placed));
    assert_int_equal(placed[2].nearness, TOPOLOGY_PHB);
    locality_place(locality, LOCALITY_NEAR_NOTHING, addresses, placed, ARRAY_SIZE(placed));
    assert_int_equal(placed[0].nearness, placed[2].nearness);
}

static void a_bad_file_is_refused(void **state)
{
    struct error err = { 0 };

    (void)state;
    scratch_write("graph.xml", "<graphs/>");
    assert_null(locality_new(".", "graph.xml", &err));
    assert_true(text_starts_with(err.text, "graph.xml:1: this is a graph file"));
}

static void the_annotation_has_two_values(void **state)
{
    static const struct {
        const char *text;
        bool known;
        enum locality_near near;
    } cases[] = {
        { "nic", true, LOCALITY_NEAR_NIC },       { "gpu", true, LOCALITY_NEAR_GPU },
        { NULL, true, LOCALITY_NEAR_NOTHING },    { "", true, LOCALITY_NEAR_NOTHING },
        { "disk", false, LOCALITY_NEAR_NOTHING },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        enum locality_near near = LOCALITY_NEAR_GPU;

        assert_int_equal(locality_parse_near(cases[i].text, &near), cases[i].known);
        assert_int_equal(near, cases[i].near);
    }
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(a_file_places_what_it_lists_and_sysfs_the_rest),
        IN_SCRATCH(a_file_without_numa_nodes_leaves_them_to_sysfs),
        IN_SCRATCH(sysfs_alone_gives_the_numa_node),
        IN_SCRATCH(candidates_get_their_place_and_nearness),
        IN_SCRATCH(a_bad_file_is_refused),
        cmocka_unit_test(the_annotation_has_two_values),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
