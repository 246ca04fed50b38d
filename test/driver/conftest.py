"""Cards behind Linux's own driver, and emulated cards that must behave as those do."""

import contextlib

import pytest

from support.vm.benches import DriverBench, EmulatedBench
from support.vm.guest import Guest
from support.vm.model import Pac


def pytest_itemcollected(item):
    """Whichever test comes first may have to wait for the kernel to be fetched."""
    item.add_marker(pytest.mark.timeout(1800))


class Machine:
    """A guest that many tests share. After a fault in its kernel, the next test gets a new one."""

    def __init__(self):
        self._stack = contextlib.ExitStack()
        self._guest = None

    @contextlib.contextmanager
    def bench(self):
        if not self._guest:
            self._cards = Pac("05", port_count=2), Pac("06")
            functions = [function for card in self._cards for function in card.functions]
            self._guest = self._stack.enter_context(Guest(functions))
        try:
            yield DriverBench(self._guest, *self._cards)
            self._guest.check_kernel_log()
        except BaseException:
            self.close()
            raise

    def close(self):
        self._guest = None
        self._stack.close()


@pytest.fixture(scope="session")
def machine():
    with contextlib.closing(Machine()) as machine:
        yield machine


@pytest.fixture
def driver(machine):
    """A bench on the real driver. The kernel's log is checked after the test."""
    with machine.bench() as bench:
        yield bench


@pytest.fixture(params=["driver", "emulated"])
def bench(request, tmp_path):
    """Runs the test on each."""
    if request.param == "driver":
        return request.getfixturevalue("driver")
    return EmulatedBench(tmp_path)
