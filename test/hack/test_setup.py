"""hack/setup.sh downloads the official releases from a mirror on loopback."""

import functools
import hashlib
import http.server
import io
import platform
import re
import shutil
import tarfile
import threading

import pytest

from support.commands import command
from support.paths import REPO

SCRIPT = (REPO / "hack/setup.sh").read_text()
PROJECTS = ("kubernetes", "helm", "etcd", "oras", "cosign")
KUBERNETES, HELM, ETCD, ORAS, COSIGN = (
    re.search(rf"{name}_version=(\S+)", SCRIPT)[1] for name in PROJECTS)
ARCH = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())
BINARIES = f"kubernetes/v{KUBERNETES}/bin/linux/{ARCH}"
HELM_ARCHIVE = f"helm/helm-v{HELM}-linux-{ARCH}.tar.gz"
ETCD_ARCHIVE = f"etcd/v{ETCD}/etcd-v{ETCD}-linux-{ARCH}.tar.gz"
ETCD_DIGESTS = f"etcd/v{ETCD}/SHA256SUMS"
ORAS_ARCHIVE = f"oras/v{ORAS}/oras_{ORAS}_linux_{ARCH}.tar.gz"
COSIGN_BINARY = f"cosign/v{COSIGN}/cosign-linux-{ARCH}"
KUBERNETES_PROGRAMS = [
    "kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler", "kubectl",
    "kubelet"]
# The script gets a PATH of these alone, so it finds no conda and no Kubernetes.
UTILITIES = "awk curl cut grep gzip install mktemp realpath rm sed sha256sum tar uname".split()


def program(name):
    return f"#!/bin/sh\necho {name}\n".encode()


def archive(folder, name):
    member = tarfile.TarInfo(f"{folder}/{name}".lstrip("/"))
    member.size = len(program(name))
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        tar.addfile(member, io.BytesIO(program(name)))
    return content.getvalue()


def releases():
    """Each file by its path, laid out as the projects publish them."""
    def digest(path):
        return hashlib.sha256(files[path]).hexdigest()

    def line(path):
        return f"{digest(path)}  {path.rpartition('/')[2]}\n".encode()

    files = {f"{BINARIES}/{name}": program(name) for name in KUBERNETES_PROGRAMS}
    files.update({f"{path}.sha256": digest(path).encode() for path in files})
    files[HELM_ARCHIVE] = archive(f"linux-{ARCH}", "helm")
    files[f"{HELM_ARCHIVE}.sha256sum"] = line(HELM_ARCHIVE)
    files[ETCD_ARCHIVE] = archive(f"etcd-v{ETCD}-linux-{ARCH}", "etcd")
    files[ETCD_DIGESTS] = b"0" * 64 + b"  etcd-for-another-system.zip\n" + line(ETCD_ARCHIVE)
    files[ORAS_ARCHIVE] = archive("", "oras")
    files[f"oras/v{ORAS}/oras_{ORAS}_checksums.txt"] = line(ORAS_ARCHIVE)
    files[COSIGN_BINARY] = program("cosign")
    files[f"cosign/v{COSIGN}/cosign_checksums.txt"] = line(COSIGN_BINARY)
    return files


@pytest.fixture
def mirror(tmp_path):
    folder = tmp_path / "mirror"
    for path, content in releases().items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    return folder


@pytest.fixture
def set_up(tmp_path, mirror):
    """Runs the script in a new checkout, whose .tools folder is under tmp_path."""
    shutil.copytree(REPO / "hack", tmp_path / "hack")
    shutil.copy(REPO / "Makefile", tmp_path)
    (tmp_path / "path").mkdir()
    for name in UTILITIES:
        (tmp_path / "path" / name).symlink_to(shutil.which(name))

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=mirror)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        env = {f"{name.upper()}_RELEASES": f"http://127.0.0.1:{server.server_port}/{name}"
               for name in PROJECTS}
        env.update(PATH=tmp_path / "path", K8S_BIN=None, no_proxy="*")
        yield functools.partial(command, tmp_path / "hack/setup.sh", "tools", env=env)
        server.shutdown()


def test_it_installs_each_program_once(set_up, tmp_path):
    assert ETCD_ARCHIVE in set_up().stdout
    for name in [*KUBERNETES_PROGRAMS, *PROJECTS[1:]]:
        assert command(tmp_path / ".tools/bin" / name).stdout == f"{name}\n"
    assert set_up().stdout == ""


def test_programs_on_path_are_used(set_up, tmp_path):
    for name in [*KUBERNETES_PROGRAMS, *PROJECTS[1:]]:
        (tmp_path / "path" / name).touch(0o755)
    assert set_up().stdout == ""
    assert not (tmp_path / ".tools").exists()


@pytest.mark.parametrize("path, content, message", [
    (f"{BINARIES}/kubelet", b"damaged", "kubelet has the SHA-256"),
    (HELM_ARCHIVE, b"damaged", "tar.gz has the SHA-256"),
    (ETCD_ARCHIVE, b"damaged", "tar.gz has the SHA-256"),
    (ETCD_DIGESTS, b"", "has no digest for"),
    (f"{BINARIES}/kubectl.sha256", None, "cannot download"),
    (HELM_ARCHIVE, None, "cannot download"),
])
def test_a_bad_download_installs_nothing(set_up, mirror, tmp_path, path, content, message):
    if content is None:
        (mirror / path).unlink()
    else:
        (mirror / path).write_bytes(content)
    result = set_up(check=False)
    assert result.returncode == 1 and message in result.stderr
    assert not (tmp_path / ".tools").exists()
