"""The fixtures that every suite may use."""

import contextlib
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import binary  # noqa: E402
from support.control_plane import CRDS, ControlPlane  # noqa: E402
from support.file_server import FileServer  # noqa: E402

NO_SAMPLES = "KUBEFPGA_SAMPLES is not set"


def forbid_skipping_in_ci(report):
    """CI can run every test, except those whose sample files it was not given."""
    if os.environ.get("CI") == "true" and report.skipped and NO_SAMPLES not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"nothing may be skipped when CI=true: {report.longrepr}"


def describe_cluster(report, cluster):
    try:
        state = cluster.describe()
    except (AssertionError, OSError) as error:
        state = f"cannot be read: {error}"
    report.sections.append(("the cluster", state))


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    forbid_skipping_in_ci(report)
    if call.when != "teardown" and report.failed and "cluster" in item.funcargs:
        describe_cluster(report, item.funcargs["cluster"])


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    forbid_skipping_in_ci((yield).get_result())


@pytest.fixture(scope="session")
def kubefpga():
    """Runs the binary: kubefpga("scan", "-o", "json", status=0).stdout."""
    return binary.run


@pytest.fixture
def daemon():
    """Starts daemons that are stopped after the test: daemon("controller", *flags).wait_ready()."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(binary.Daemon(*args, **options))


@pytest.fixture(autouse=True)
def daemon_logs():
    """Prints the end of each daemon's log, which pytest shows when the test has failed."""
    yield
    for started in binary.Daemon.started:
        print(f"---- {started.verb} {started.pid} ----", *started.log_text().splitlines()[-60:],
              sep="\n")
    binary.Daemon.started[:] = [d for d in binary.Daemon.started if d.process.poll() is None]


@pytest.fixture(scope="session")
def samples():
    """The folder of outside sample files, which are not part of this repository."""
    folder = os.environ.get("KUBEFPGA_SAMPLES")
    if not folder:
        pytest.skip(NO_SAMPLES)
    assert Path(folder).is_dir(), f"KUBEFPGA_SAMPLES names no folder: {folder}"
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def control_plane():
    """One control plane for the whole run, with crds/ applied."""
    with ControlPlane(crds=CRDS) as plane:
        yield plane


@pytest.fixture(scope="module")
def api(control_plane):
    """Follows a module that has a control plane of its own."""
    return control_plane.api


@pytest.fixture
def namespace(api):
    """The name of a new namespace."""
    return api.create_namespace()


@pytest.fixture
def team(rig):
    """For the suites that have a rig: a new namespace that maps the usual functions."""
    return rig.make_team()


@pytest.fixture
def server(rig):
    """For those suites too: a FileServer, whose Bitstreams go with it."""
    with FileServer() as server:
        yield server
    rig.api.delete("Bitstream", None)
