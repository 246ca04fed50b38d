"""hack/cluster/control-plane.sh."""

import pytest


def test_objects_outlive_a_restart_of_the_apiserver(control_plane, api, namespace):
    note = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "note"}}
    uid = api.create(note, namespace)["metadata"]["uid"]

    control_plane.stop_apiserver()
    with pytest.raises(ConnectionRefusedError):
        api.list("Namespace")
    control_plane.start_apiserver()

    assert api.get("ConfigMap", "note", namespace)["metadata"]["uid"] == uid
    assert "note" in control_plane.kubectl("get", "configmaps", "-n", namespace).stdout
