"""The chart's values and rights for delivery, all at once."""

import json

import pytest

from support import workloads
from support.authority import new_authority
from support.cards import INTERFACE
from support.cluster import NODE, SYSTEM_NAMESPACE
from support.delivery import Build, Declaration, Signer
from support.file_server import FileServer, guarded, whole
from support.rig import PRINT_FUNCTIONS, Pod
from support.waiting import wait_for


@pytest.fixture
def restored(cluster):
    yield
    cluster.api.delete("Bitstream", None)
    cluster.api.delete("Secret", "downloads", SYSTEM_NAMESPACE)
    cluster.deploy()


def test_a_signed_file_comes_from_a_private_server_through_a_proxy(
        cluster, api, restored, namespace, tmp_path):
    authority, signers = new_authority(tmp_path), [Signer(tmp_path) for _ in range(2)]
    build, unsigned = Build(INTERFACE), Build(INTERFACE)
    addresses = api.get("Node", NODE)["status"]["addresses"]
    node_ip = next(each["address"] for each in addresses if each["type"] == "InternalIP")

    with cluster.network(), FileServer(listen=node_ip) as proxy, \
            FileServer(authority.issue(), "api.localhost") as private:
        proxy.tunnels[private.address] = private.server_port
        url = private.serve("/file", guarded("Bearer token", whole(build.data)))
        api.create({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "downloads"},
                    "stringData": {private.key: "Bearer token"}}, SYSTEM_NAMESPACE)
        values = cluster.dir / "delivery-values.json"
        values.write_text(json.dumps({
            "agent": {"extraEnv": [{"name": "HTTPS_PROXY", "value": proxy.origin}]},
            "delivery": {"publicKeys": [signer.public_pem for signer in signers],
                         "caBundle": authority.cert.read_text(),
                         "credentialsSecret": "downloads"}}))
        cluster.deploy("--values", values)

        declaration = Declaration(api, build, url, signature=signers[1].base64(build))
        api.create(workloads.function_mapping("delivered", build.afu_id), namespace)
        wanted = workloads.pod(workloads.container("main", {"delivered": 1}, PRINT_FUNCTIONS))
        pod = Pod(api, wait_for(lambda: api.create(wanted, namespace)))

        assert pod.result() == [build.afu_id]
        declaration.wait(ready="1/1")
        Declaration(api, unsigned, url).wait("Untrusted")
        assert {request.target for request in proxy.requests} == {private.address}

    declaration.delete()
    wait_for(lambda: not build.path_in(cluster.store).exists())
