"""--tls-cert and --tls-key, and the flags that choose where certificates come from."""

import itertools
import json

import pytest

from support.authority import RSA, new_authority
from support.cards import NLB0
from support.replicas import Replica
from support.waiting import wait_for
from support.workloads import function_mapping

MANAGED = ("--tls-secret", "ca", "--namespace", "ns", "--webhook-configuration", "pods")


class Volume:
    """A Secret as kubelet mounts it: links through one that is swapped."""

    def __init__(self, folder):
        self.folder = folder
        self._versions = itertools.count()
        for name in "tls.crt", "tls.key":
            (folder / name).symlink_to(f"..data/{name}")
        mappings = folder / "mappings.json"
        mappings.write_text(json.dumps(function_mapping("nlb0", NLB0)))
        self.flags = ("--tls-cert", folder / "tls.crt", "--tls-key", folder / "tls.key",
                      "--mappings", mappings)

    def publish(self, key, *chain):
        version = self.folder / f"..{next(self._versions)}"
        version.mkdir()
        (version / "tls.crt").write_text("".join(cert.read_text() for cert in chain))
        (version / "tls.key").write_text(key.read_text())
        (self.folder / "..new").symlink_to(version.name)
        (self.folder / "..new").rename(self.folder / "..data")


@pytest.fixture
def volume(tmp_path):
    return Volume(tmp_path)


@pytest.fixture
def authority(tmp_path):
    return new_authority(tmp_path)


def test_files_reload_and_a_mismatched_pair_leaves_the_old_one(volume, authority):
    intermediate = authority.intermediate()
    first, second = authority.issue(), intermediate.issue(RSA)
    root = authority.cert.read_text()
    volume.publish(first.key, first.cert)

    with Replica(*volume.flags) as webhook:
        assert webhook.certificate(root) == first.der

        volume.publish(authority.issue().key, authority.issue().cert)
        wait_for(lambda: webhook.metric("kubefpga_certificate_reload_errors_total") >= 2)
        [warning] = webhook.logs("keeping the old certificate")
        assert "do not match" in warning["error"]
        assert webhook.certificate(root) == first.der
        assert webhook.ready()

        volume.publish(second.key, second.cert, intermediate.cert)
        wait_for(lambda: webhook.certificate(root) == second.der)
        assert webhook.resolve("default", "nlb0") == NLB0


def test_bad_files_at_the_start_are_named(kubefpga, volume, authority):
    def complaint():
        return kubefpga("webhook", "--listen", "127.0.0.1:0", *volume.flags, status=1).stderr

    pair = authority.issue()
    assert "tls.crt: No such file" in complaint()
    volume.publish(pair.cert, pair.key)
    assert "tls.crt holds no PEM certificate" in complaint()
    volume.publish(pair.cert, pair.cert)
    assert "tls.key holds no PEM private key" in complaint()
    volume.publish(authority.key, pair.cert)
    assert "do not match" in complaint()


@pytest.mark.parametrize(("flags", "message"), [
    ((), "give --tls-cert and --tls-key, or else --tls-secret"),
    (("--tls-cert", "c"), "give --tls-cert and --tls-key"),
    (("--tls-cert", "c", "--tls-key", "k", "--service", "s"), "need --tls-secret"),
    ((*MANAGED, "--tls-key", "k"), "cannot be used with"),
    (MANAGED[:2], "--tls-secret needs --namespace"),
    (MANAGED, "needs --service or --tls-host"),
    ((*MANAGED, "--tls-host", "a,DNS:b"), '--tls-host: "a,DNS:b" is not a valid name'),
    ((*MANAGED, "--service", "s", "--tls-lifetime", "1s"), "--tls-lifetime must be from 3s"),
])
def test_flags_that_make_no_whole_form_are_refused(kubefpga, flags, message):
    assert message in kubefpga("webhook", *flags, status=2).stderr
