#include "../base/scratch.h"

#include <kubefpga/topology/topology.h>

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/resource.h>

#include <cmocka.h>

static void a_want_of_descriptors_is_not_a_machine_without_devices(void **state)
{
    struct error err = { 0 };
    struct rlimit usual;

    (void)state;
    scratch_write("sys/bus/pci/devices/0000:05:00.0/class", "0x020000\n");
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual.rlim_max }), 0);
    AUTO(topology_free) struct topology *starved = topology_discover(".", NULL, &err);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_null(starved);
    assert_int_equal(err.code, EMFILE);

    AUTO(topology_free) struct topology *whole = topology_discover(".", NULL, &err);
    assert_non_null(whole);
    assert_int_equal(whole->devices.count, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_want_of_descriptors_is_not_a_machine_without_devices,
                                        scratch_enter, scratch_leave),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
