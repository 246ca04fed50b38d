"""The release binary and its image."""

import filecmp
import json
import os
import tarfile
import tempfile
from pathlib import Path

import pytest

from support.commands import command, make
from support.paths import REPO
from support.users import UNPRIVILEGED

RELEASE_BINARY = REPO / "build/kubefpga"


def test_the_release_binary_is_hardened():
    elf = command("readelf", "--wide", "--segments", "--dynamic", "--dyn-syms", RELEASE_BINARY)
    lines = [line.split() for line in elf.stdout.splitlines()]
    flags, = (line for line in lines if "(FLAGS_1)" in line)
    stack, = (line for line in lines if "GNU_STACK" in line)
    assert {"PIE", "NOW"} <= set(flags)
    assert stack[-2] == "RW"
    for mark in ("GNU_RELRO", "__stack_chk_fail", "printf_chk"):
        assert mark in elf.stdout


def test_make_names_a_missing_library(tmp_path):
    env = {"PKG_CONFIG_LIBDIR": tmp_path, "PKG_CONFIG_PATH": None}
    result = make("libraries", env=env, check=False)
    assert result.returncode != 0 and "libjansson-dev" in result.stderr


def test_a_new_version_is_compiled_in_and_the_same_one_rebuilds_nothing(tmp_path):
    target = tmp_path / "obj/src/cli/version.o"

    def build(version):
        make(f"BUILD={tmp_path}", f"VERSION={version}", target)
        assert f"kubefpga {version}".encode() in target.read_bytes()
        return target.stat().st_mtime_ns

    assert build("1.2.3") == build("1.2.3")
    build("4.5.6")


@pytest.fixture(scope="module")
def image():
    make("image")
    return REPO / "build/kubefpga-image.tar"


def test_the_image_is_the_same_when_built_again_without_root(image):
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        again = Path(folder, "image.tar")
        command(*UNPRIVILEGED, REPO / "hack/image.sh", RELEASE_BINARY, "localhost/kubefpga:dev",
                again)
        assert filecmp.cmp(image, again, shallow=False)


def test_the_image_has_what_is_loaded_at_run_time_and_no_other_program(image):
    with tarfile.open(image) as layout:
        def blob(descriptor):
            return layout.extractfile("blobs/" + descriptor["digest"].replace(":", "/"))

        entry, = json.load(layout.extractfile("index.json"))["manifests"]
        manifest = json.load(blob(entry))
        config = json.load(blob(manifest["config"]))["config"]
        with tarfile.open(fileobj=blob(manifest["layers"][0])) as layer:
            paths = [Path(member.name) for member in layer if not member.isdir()]
            roots = layer.extractfile("./etc/ssl/certs/ca-certificates.crt").read()

    assert set(entry["annotations"].values()) == {"localhost/kubefpga:dev"}
    assert (config["User"], config["Entrypoint"]) == ("65532:65532", ["/usr/bin/kubefpga"])
    assert config["Labels"]["org.opencontainers.image.licenses"] == "Apache-2.0"
    assert Path("usr/share/common-licenses/Apache-2.0") in paths
    assert {"libnss_dns.so.2", "nsswitch.conf", "legacy.so"} <= {path.name for path in paths}
    assert roots.count(b"-----BEGIN CERTIFICATE-----\n") > 100
    assert all("fpga" in path.name for path in paths if path.parent.name in ("bin", "sbin"))
