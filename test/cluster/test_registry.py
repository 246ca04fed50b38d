"""A signed artifact comes from a private registry, through the chart and a real pull Secret."""

import json

import pytest

from support import binary, workloads
from support.authority import new_authority
from support.cards import INTERFACE
from support.cluster import NODE, SYSTEM_NAMESPACE
from support.delivery import NO_PROXIES, Build
from support.registry import PASSWORD, USER, Cosign, Registry, docker_config, push
from support.rig import PRINT_FUNCTIONS, Pod
from support.waiting import wait_for


@pytest.fixture
def restored(cluster):
    yield
    cluster.kubectl("delete", "bitstream/fft", "secret/registry", "--namespace", SYSTEM_NAMESPACE,
                    "--ignore-not-found")
    cluster.deploy()


def test_a_pod_gets_a_signed_artifact_from_a_private_registry(
        cluster, api, restored, namespace, tmp_path):
    addresses = api.get("Node", NODE)["status"]["addresses"]
    node_ip = next(each["address"] for each in addresses if each["type"] == "InternalIP")
    authority, build = new_authority(tmp_path), Build(INTERFACE)

    with cluster.network(), Registry(tmp_path) as inlet, Registry(
            tmp_path, authority.issue(names=f"IP:{node_ip}"), node_ip, password=True) as private:
        artifact, signer = push(inlet, {"top.gbs": build.data}, path="fpga/fft"), Cosign(tmp_path)
        signer.sign(artifact)
        cluster.kubectl(
            "create", "secret", "docker-registry", "registry", "--namespace", SYSTEM_NAMESPACE,
            "--docker-server", private.address, "--docker-username", USER,
            "--docker-password", PASSWORD)
        values = cluster.dir / "registry-values.json"
        values.write_text(json.dumps({"delivery": {
            "pullSecrets": ["missing", {"name": "registry"}], "publicKeys": [signer.public_pem],
            "caBundle": authority.cert.read_text()}}))
        cluster.deploy("--values", values)
        (tmp_path / "config.json").write_text(docker_config(private.address))

        manifest = binary.run(
            "bitstream", "manifest", private.url(artifact), "-n", namespace,
            "--registry-ca", authority.cert, env={**NO_PROXIES, "DOCKER_CONFIG": tmp_path})
        cluster.kubectl("apply", "-f", "-", stdin=manifest.stdout)

        wanted = workloads.pod(workloads.container("main", {"fft": 1}, PRINT_FUNCTIONS))
        assert Pod(api, wait_for(lambda: api.create(wanted, namespace))).result() == [build.afu_id]

    agent = f"system:serviceaccount:{SYSTEM_NAMESPACE}:kubefpga-agent"
    assert api.find("ServiceAccount", "kubefpga-agent", SYSTEM_NAMESPACE)
    assert cluster.kubectl("auth", "can-i", "get", "secrets/registry", "-n", SYSTEM_NAMESPACE,
                           "--as", agent, check=False).stdout.strip() == "no"
