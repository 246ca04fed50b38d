"""Runs pods on a real node with emulated cards, and looks at what became of both."""

from support import cards, workloads
from support.waiting import wait_for
from support.workloads import REGION

PRINT_FUNCTIONS = "cat /run/kubefpga/ports/*/afu_id"
# The shell is PID 1, and so ignores SIGTERM unless it traps it.
KEEP_RUNNING = "trap exit TERM; sleep 3600 & wait"


def until_changed(afu_id):
    """A script that prints its port's function, and ends when that is no longer this one."""
    return (f"trap exit TERM; {PRINT_FUNCTIONS}; "
            f"while grep -q {afu_id} /run/kubefpga/ports/*/afu_id; do sleep 0.1; done")


def condition(obj, kind):
    conditions = obj.get("status", {}).get("conditions", [])
    return next((each for each in conditions if each["type"] == kind), {})


class Pod:
    def __init__(self, api, created):
        self.api = api
        self.name = created["metadata"]["name"]
        self.namespace = created["metadata"]["namespace"]
        self.uid = created["metadata"]["uid"]

    def get(self):
        return self.api.get("Pod", self.name, self.namespace)

    def container_status(self, name="main"):
        status = self.get()["status"]
        statuses = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        return next((each for each in statuses if each["name"] == name), {})

    def running_id(self):
        """Of its container, or False while that does not run."""
        status = self.container_status()
        return "running" in status["state"] and status["containerID"]

    def wait_phase(self, phase, **options):
        def reached():
            status = self.get()["status"]
            if status["phase"] == "Failed" != phase:
                raise RuntimeError(f"{self.name} failed: {status}")
            assert status["phase"] == phase, status
            return self

        return wait_for(reached, f"{self.name} to be {phase}", **options)

    def wait_unallocatable(self):
        """Not by Events: a quick second failure only counts the first, whatever its reason."""
        def message():
            return condition(self.get(), "PodScheduled").get("message", "")

        wait_for(lambda: "cannot allocate all claims" in message())

    def wait_blocked(self, text, container="main"):
        """Waits until kubelet shows this text as why the container does not start."""
        def message():
            status = self.container_status(container)
            shown = status.get("state", {}).get("waiting", {}).get("message", "")
            assert text in shown, status
            return shown

        return wait_for(message, f"{self.name} to be blocked with {text!r}")

    def wait_unprepared(self, text, **options):
        """In mode dra, kubelet shows the agent's answer only in an Event."""
        def message():
            shown = self.events("FailedPrepareDynamicResources")
            assert any(text in each for each in shown), shown
            return next(each for each in shown if text in each)

        return wait_for(message, f"{self.name} to be told {text!r}", **options)

    def output(self, container="main", **query):
        """The words that the container has printed."""
        path = self.api.path("Pod", self.name, self.namespace, "log")
        return self.api.request("GET", path, container=container, **query).split()

    def result(self, container="main"):
        return self.wait_phase("Succeeded").output(container)

    def events(self, reason):
        selector = f"involvedObject.uid={self.uid},reason={reason}"
        events = self.api.list("Event", self.namespace, fieldSelector=selector)
        return [event["message"] for event in events]

    def nudge(self):
        """Has kubelet try again now, rather than in ten seconds."""
        version = self.get()["metadata"]["resourceVersion"]
        self.api.patch("Pod", self.name, {"metadata": {"annotations": {"nudge": version}}},
                       self.namespace)

    def delete(self, **query):
        self.api.delete("Pod", self.name, self.namespace, **query)

    def remove(self):
        self.delete()
        wait_for(lambda: not self.api.find("Pod", self.name, self.namespace))


class Rig:
    def __init__(self, api, node, root, store):
        self.api = api
        self.node = node
        self.root = root
        self.store = store
        self.cards = []
        self._namespaces = []

    def make_team(self, functions=workloads.FUNCTIONS):
        """A new namespace that maps these functions."""
        namespace = self.api.create_namespace()
        self._namespaces.append(namespace)
        workloads.map_functions(self.api, namespace, functions)
        wait_for(lambda: self.api.find("ServiceAccount", "default", namespace))
        return namespace

    def fill_store(self):
        for afu_id in workloads.FUNCTIONS.values():
            cards.store_bitstream(self.store, afu_id)

    def container(self, name, *afu_ids, **fields):
        return workloads.admitted_container(name, *afu_ids, **fields)

    def run(self, namespace, *containers, **fields):
        return Pod(self.api, self.api.create(workloads.pod(*containers, **fields), namespace))

    def load_count(self):
        """By the cards' own logs."""
        return sum(len(card.loads) for card in self.cards)

    def device_name(self, port):
        return f"{self.node}-{port.id.replace(':', '-')}"

    def device(self, port):
        return self.api.get("FpgaDevice", self.device_name(port))

    def held_port(self, pod):
        def find():
            holders = {
                device["status"].get("holder", {}).get("uid"): device["status"]["id"]
                for device in self.api.list("FpgaDevice")}
            return [port for card in self.cards for port in card.ports
                    if port.id == holders.get(pod.uid)]

        return wait_for(find, f"{pod.name} to hold a port")[0]

    def wait_status(self, port, **expected):
        """Waits for these fields of the status, where None stands for absent."""
        def matches():
            device = self.device(port)
            assert {key: device.get("status", {}).get(key) for key in expected} == expected
            return device

        return wait_for(matches, f"the status of {port.id}")

    def wait_condition(self, port, kind, reason):
        def reached():
            found = condition(self.device(port), kind)
            assert found.get("reason") == reason, found
            return found

        return wait_for(reached, f"the {kind} condition of {port.id}")

    def allocatable(self, resource=REGION):
        return int(self.api.get("Node", self.node)["status"]["allocatable"].get(resource, 0))

    def wait_allocatable(self, count, resource=REGION):
        wait_for(lambda: self.allocatable(resource) == count, f"{count} of {resource}")

    def set_mode(self, mode):
        """None leaves it to the agent's flag."""
        annotations = {"fpga.intel.com/device-plugin-mode": mode}
        self.api.patch("Node", self.node, {"metadata": {"annotations": annotations}})

    def wait_released(self):
        def released():
            for device in self.api.list("FpgaDevice"):
                assert not {"claim", "holder"} & device.get("status", {}).keys(), device
                assert not {"grant", "refusal"} & device["spec"].keys(), device
            return True

        wait_for(released, "every claim and grant to be cleared")

    def remove_pools(self):
        """Returns once the agents know, since until then they load a blanked member again."""
        members = [device["metadata"]["name"] for device in self.api.list("FpgaDevice")
                   if "pool" in device["spec"]]
        self.api.delete("FpgaPool", None)
        # An agent takes this condition off an idle port when it learns that the pool has let go.
        for name in members:
            wait_for(lambda: not condition(self.api.get("FpgaDevice", name), "Prepared"),
                     f"the agent to take {name} out of its pool")

    def remove_teams(self):
        for namespace in self._namespaces:
            self.api.delete("Pod", None, namespace)
        for namespace in self._namespaces:
            wait_for(lambda: not self.api.list("Pod", namespace), "the pods to go")
        # The controller would go on counting devices for them in every later test.
        for namespace in self._namespaces:
            for kind in ("AcceleratorFunction", "FpgaRegion", "FpgaFunction"):
                self.api.delete(kind, None, namespace)
        self._namespaces.clear()
