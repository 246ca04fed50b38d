"""kubefpga outside the checkout: from the tarball, the Debian package and a clone."""

import filecmp
import json
import os
import re
import shutil
import tarfile

import pytest

from support import pages, workloads
from support.api import load_yaml
from support.commands import command, make
from support.control_plane import CRDS, ControlPlane
from support.paths import REPO

EXAMPLES = REPO / "docs/examples"
# Optimising would take several times as long, and change nothing that is tested here.
QUICK_BUILD = {"CFLAGS": "-O0", "MAKEFLAGS": "-j2"}
NO_MAINTAINER = {"DEBFULLNAME": None, "DEBEMAIL": None}
TOOLS = {"K8S_BIN": os.environ.get("K8S_BIN") or REPO / ".tools/bin"}


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    """The folder that has the tarball and the chart."""
    folder = tmp_path_factory.mktemp("dist")
    make("dist", f"DIST_DIR={folder}")
    return folder


@pytest.fixture
def unpacked(dist, tmp_path):
    tarball, = dist.glob("*.tar.gz")
    command("tar", "-xf", tarball, "-C", tmp_path)
    return tmp_path / tarball.name.removesuffix(".tar.gz")


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deb")
    make("deb", f"DIST_DIR={folder}", env=NO_MAINTAINER)
    package, = folder.iterdir()
    return package


def assert_mutates(binary):
    mutated = command(binary, "mutate", "-f", EXAMPLES / "pod.yaml", "-o", "json",
                      "--mappings", EXAMPLES / "mappings.yaml", cwd="/")
    container, = json.loads(mutated.stdout)["spec"]["containers"]
    assert list(container["resources"]["limits"]) == [workloads.REGION]


def test_the_tarball_has_the_sources_alone_and_keeps_the_charts_link(dist, unpacked):
    assert (unpacked / "charts/kubefpga/crd-sources").resolve() == unpacked / "crds"
    with tarfile.open(dist / f"{unpacked.name}.tar.gz") as tarball:
        names = tarball.getnames()
        assert {(member.uid, member.uname) for member in tarball} == {(0, "")}
    assert all(name.startswith(f"{unpacked.name}/") for name in names)
    assert not [name for name in names if re.search(r"/(build|\.git|\.tools|__pycache__)/", name)]


def test_the_tarball_and_the_chart_are_the_same_when_made_again_from_the_tarball(dist, unpacked):
    (unpacked / "build").mkdir()
    (unpacked / "build/stray.o").touch()
    (unpacked / "README.md").touch()
    (unpacked / "README.md").chmod(0o600)
    make("dist", cwd=unpacked, env={**TOOLS, "TZ": "XXX-9"})
    for file in f"{unpacked.name}.tar.gz", f"{unpacked.name}.tgz":
        assert filecmp.cmp(dist / file, unpacked / "build" / file, shallow=False), file


def test_the_tarball_gives_the_same_package_and_a_command_that_mutates(deb, unpacked, tmp_path):
    make("-j2", "deb", "install", f"PREFIX={tmp_path}/local", cwd=unpacked, env=NO_MAINTAINER,
         timeout=900)
    assert filecmp.cmp(deb, unpacked / "build" / deb.name, shallow=False)
    shutil.rmtree(unpacked)
    assert_mutates(tmp_path / "local/bin/kubefpga")


def test_in_a_clone_the_readmes_commands_mutate_a_pod(unpacked, tmp_path):
    origin = REPO
    if not (REPO / ".git").exists():
        origin = unpacked
        for arguments in ["init"], ["add", "."], ["commit", "-m", "Import"]:
            command("git", "-c", "user.name=test", "-c", "user.email=", *arguments, cwd=origin)
    clone = tmp_path / "clone"
    command("git", "clone", "--depth=1", origin.as_uri(), clone)

    shown = command("bash", "-ec", pages.block_with(pages.README, "kubefpga mutate"),
                    cwd=clone, env=QUICK_BUILD, timeout=550)
    assert "kubefpga-1-compress" in shown.stdout
    make("install", f"PREFIX={tmp_path}/local", cwd=clone)
    assert command("git", "status", "--porcelain", cwd=clone).stdout == ""
    shutil.rmtree(clone)
    assert_mutates(tmp_path / "local/bin/kubectl-fpga")


def test_the_packaged_chart_installs_with_its_crds(dist):
    chart, = dist.glob("*.tgz")
    with ControlPlane() as plane:
        plane.helm("install", "kubefpga", chart, "-n", "kubefpga-system", "--create-namespace")
        installed = {crd["metadata"]["name"] for crd in plane.api.list("CustomResourceDefinition")}
        assert installed == {load_yaml(file)[0]["metadata"]["name"] for file in CRDS}
        agent = plane.api.get("DaemonSet", "kubefpga-agent", "kubefpga-system")
        container, = agent["spec"]["template"]["spec"]["containers"]
        assert container["image"] == "localhost/" + chart.stem.replace("-", ":", 1)


def test_the_packages_name_the_licence_and_the_chart_has_its_text(dist, deb, tmp_path):
    chart, = dist.glob("*.tgz")
    command("tar", "-xf", chart, "-C", tmp_path)
    command("dpkg-deb", "--extract", deb, tmp_path)
    assert load_yaml(tmp_path / "kubefpga/Chart.yaml")[0]["annotations"]["licenses"] == "Apache-2.0"
    assert "Apache License" in (tmp_path / "kubefpga/LICENSE").read_text()
    assert "\nLicense: Apache-2.0\n" in (tmp_path / "usr/share/doc/kubefpga/copyright").read_text()


def test_installed_by_dpkg_it_mutates_a_pod_and_is_removed_again(deb, tmp_path):
    (tmp_path / "var/lib/dpkg").mkdir(parents=True)
    # The scratch root has none of the libraries; the next test checks that they are asked for.
    dpkg = ["dpkg", f"--root={tmp_path}", "--log=/dev/null", "--force-depends,not-root,bad-path"]
    assert "warning" not in command(*dpkg, "--install", deb).stderr
    assert command(*dpkg, "--verify", "kubefpga").stdout == ""
    assert_mutates(tmp_path / "usr/bin/kubectl-fpga")
    assert "mutate" in command("man", "-M", tmp_path / "usr/share/man", "fpga_tool").stdout
    assert (tmp_path / "usr/share/zsh/vendor-completions/_kubefpga").is_file()
    command(*dpkg, "--purge", "kubefpga")
    assert not (tmp_path / "usr").exists()


def test_the_package_depends_on_exactly_the_libraries_that_it_links(deb):
    depends = command("dpkg-deb", "--field", deb, "Depends").stdout.strip()
    dynamic = command("readelf", "--dynamic", REPO / "build/kubefpga").stdout
    multiarch = command("cc", "-print-multiarch").stdout.strip()
    patterns = [f"*/{multiarch}/{name}" for name in re.findall(r"NEEDED.*\[(.*)\]", dynamic)]
    owners = {line.split(":")[0] for line in command("dpkg", "-S", *patterns).stdout.splitlines()}
    assert {entry.split()[0] for entry in depends.split(",")} == owners


def test_the_package_is_the_same_when_built_again_with_another_umask(deb, tmp_path):
    command("bash", "-c", 'umask 077 && make deb DIST_DIR="$0"', tmp_path, cwd=REPO,
            env={"MAKEFLAGS": None, **NO_MAINTAINER})
    assert filecmp.cmp(deb, tmp_path / deb.name, shallow=False)
