"""The simulated fleet is whole, although most of it never went through the API."""

from bench.simulated import Fleet


def test_the_controller_sees_every_copy_and_fills_the_pools():
    with Fleet() as fleet:
        fleet.grow(10)
        fleet.grow(25)
        controller = fleet.controller()

        assert controller.metric("kubefpga_cache_objects", resource="fpgadevices") == 100
        assert {pool["status"]["readyReplicas"] for pool in fleet.api.list("FpgaPool")} == {5}
        assert controller.metric("kubefpga_mapping_devices") == 100
