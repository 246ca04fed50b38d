"""hack/demo.sh, which `make demo` runs once it has set up and built."""

import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.commands import command, make
from support.paths import REPO
from support.users import UNPRIVILEGED
from support.waiting import wait_for

DEMO = REPO / "hack/demo.sh"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="the one-node cluster needs root")


@pytest.fixture
def temporary():
    """The demo's TMPDIR."""
    make("image")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)
        for kept in Path(folder).glob("kubefpga-demo-*"):
            command(DEMO, "down", kept)


def assert_nothing_is_left(temporary):
    assert not list(temporary.iterdir())
    wait_for(lambda: str(temporary) not in command("ps", "-eww", "-o", "args").stdout)


def assert_admission_is_shown(output):
    before, after = output.split("The pod as it was written")[1].split("The pod after admission")
    assert "denied the request" in output
    assert "kubefpga.io/compress: 1" in before and "kubefpga.io/compress: 1" not in after
    assert "from template kubefpga-1-compress" in after


@needs_root
def test_the_whole_demo(temporary):
    output = command(DEMO, env={"TMPDIR": temporary}, timeout=550).stdout
    assert_admission_is_shown(output)
    assert re.search(r"compress .* 2 +DevicesFound", output)
    started = r"my port holds AFU c0de0+(\d)\s+its vendor is (\w+), and its file [0-9a-f]{64} "
    assert re.findall(started, output) == [("1", "amd"), ("2", "intel")]
    assert_nothing_is_left(temporary)


def test_without_root_it_shows_admission_and_can_be_kept(temporary):
    output = command(*UNPRIVILEGED, DEMO, "--keep", env={"TMPDIR": temporary}).stdout
    assert "Without root" in output
    assert_admission_is_shown(output)

    explore, remove = re.findall(r"(?:Explore|Remove) it: +(.*)", output)
    assert "pod/job" in command(*explore.split(), cwd=REPO).stdout
    command(*UNPRIVILEGED, *remove.split(), cwd=REPO)
    assert_nothing_is_left(temporary)


@pytest.mark.parametrize("user", [pytest.param([], marks=needs_root), UNPRIVILEGED],
                         ids=["root", "not root"])
def test_ctrl_c_removes_a_cluster_that_is_still_starting(temporary, user):
    # A shell cannot trap a signal that it was started ignoring, as CI's background jobs are.
    with subprocess.Popen(["env", "--default-signal=INT", *user, DEMO, "--keep"],
                          env={**os.environ, "TMPDIR": str(temporary)},
                          start_new_session=True) as demo:
        try:
            wait_for(lambda: list(temporary.glob("*/cp/kube-apiserver.pid")))
            groups = [Path(group) for file in temporary.glob("*/cgroups")
                      for group in file.read_text().split()]
        finally:
            os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(120) == 130
    assert_nothing_is_left(temporary)
    assert not [group for group in groups if group.exists()]


def test_down_removes_only_a_demos_folder(tmp_path):
    (tmp_path / "cp").mkdir()
    assert "is not a demo's folder" in command(DEMO, "down", tmp_path, check=False).stderr
    assert tmp_path.exists()
