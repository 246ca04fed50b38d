"""A pod whose container outlives its forced deletion."""

from support import workloads
from support.waiting import wait_for


class Outstayer:
    """It ignores SIGTERM, has no port open, and runs until it is told to end."""

    def __init__(self, rig, team, *afu_ids, as_init_container=False, claim=None):
        """`claim` names a ResourceClaim, in place of the functions."""
        self._rig = rig
        self._folder = rig.root.with_name(f"outstayer-{team}")
        self._folder.mkdir()
        script = ("trap 'touch /test/terminating' TERM; touch /test/running; "
                  "until [ -e /test/end ]; do sleep 0.1; done")
        mounts = [{"name": "test", "mountPath": "/test"}]
        container = rig.container("main", *afu_ids, script=script, volumeMounts=mounts)
        fields = {"terminationGracePeriodSeconds": 300,
                  "volumes": [{"name": "test", "hostPath": {"path": str(self._folder)}}]}
        if claim:
            container["resources"] = {"claims": [{"name": "own"}]}
            fields["resourceClaims"] = [{"name": "own", "resourceClaimName": claim}]
        if as_init_container:
            fields["initContainers"] = [container]
            container = workloads.container("app", {})
        self.pod = rig.run(team, container, **fields)
        wait_for((self._folder / "running").exists, "the old pod to run")

    def delete_by_force(self):
        self.pod.delete()
        wait_for((self._folder / "terminating").exists, "the old pod's SIGTERM")
        self.pod.delete(gracePeriodSeconds=0)

    def hold_up_and_end(self, pod, reason="WaitingForPort"):
        loads = self._rig.load_count()
        try:
            wait_for(lambda: pod.events(reason), "the next pod to be told why it waits")
            for card in self._rig.cards:
                assert self._rig.device(card.ports[0])["status"]["holder"]["uid"] == self.pod.uid
            assert self._rig.load_count() == loads and pod.get()["status"]["phase"] == "Pending"
        finally:
            (self._folder / "end").touch()
