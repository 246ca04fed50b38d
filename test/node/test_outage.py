"""An idle agent backs off from an API server that is away, and one with a waiting pod does not."""

from support.cards import NLB0
from support.outage import check_that_a_pod_ends_the_backoff


def test_a_waiting_container_cuts_the_backoff_short(rig, team, tmp_path):
    rig.api.create({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
        "metadata": {"name": team}, "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": team}]})
    pod = check_that_a_pod_ends_the_backoff(rig, tmp_path, rig.api.token("default", team),
                                            lambda: rig.run_once(team, NLB0))
    assert pod.output() == [NLB0]
