"""The nodes and teams of test/multinode."""

from support import cards, workloads
from support.cards import BLANK, INTERFACE, OTHER_INTERFACE
from support.paths import REPO
from support.rig import KEEP_RUNNING, PRINT_FUNCTIONS, Pod, Rig, condition
from support.waiting import wait_for

# Each mapping's name, with its AFU ID. Only "rare" is built for OTHER_INTERFACE.
FUNCTIONS = {**workloads.FUNCTIONS, "rare": "4a4e" * 8}
# After a long cut, TCP and the daemons both back off before they try again.
RECOVERY_SECONDS = 180
# The default is 50 s. Our kubelets report every second, so a busy one is not taken for dead.
NOTICE_SOONER = "--node-monitor-grace-period=20s --node-monitor-period=2s"
VALUES = REPO / "test/multinode/values.yaml"


def interface_of(function):
    return OTHER_INTERFACE if function == "rare" else INTERFACE


class Worker(Rig):
    """A node with its cards. Only a further node can lose its power or its link."""

    def __init__(self, api, machine):
        super().__init__(api, machine.name, machine.cards, machine.store)
        self.name = machine.name
        self.machine = machine
        self.cards = cards.find_cards(self.root)

    def fill_store(self):
        for name, afu_id in FUNCTIONS.items():
            cards.store_bitstream(self.store, afu_id, interface_of(name))

    def functions(self):
        """What the cards themselves hold."""
        return [card.port.afu_id for card in self.cards]

    def blank_cards(self):
        for card in self.cards:
            card.port.reset()

    def wait_blank(self):
        for card in self.cards:
            self.wait_status(card.port, afuId=BLANK, healthy=True)

    def cut(self):
        self.machine.cut()

    def power_off(self):
        self.machine.down()
        self.blank_cards()

    def come_back(self):
        """Undoes cut() or power_off(), and waits until the scheduler may use every card."""
        if self.machine.is_up():
            self.machine.mend()
        else:
            # Until the new kubelet reports, the Node may still show what the old one offered.
            last = self._readiness()["lastHeartbeatTime"]
            self.machine.power_on()
            wait_for(lambda: self._readiness()["lastHeartbeatTime"] != last)
        self.wait_usable()

    def get(self):
        return self.api.get("Node", self.name)

    def _readiness(self):
        return condition(self.get(), "Ready")

    def wait_lost(self):
        """Until it has the taint, which follows its condition. The scheduler heeds only that."""
        def taints():
            return [(each["key"], each["effect"]) for each in self.get()["spec"].get("taints", [])]

        wait_for(lambda: ("node.kubernetes.io/unreachable", "NoSchedule") in taints())

    def wait_usable(self):
        def usable():
            node = self.get()
            assert condition(node, "Ready")["status"] == "True"
            assert not node["spec"].get("taints")
            offered = sum(int(count) for name, count in node["status"]["allocatable"].items()
                          if name.startswith(workloads.PREFIX))
            assert offered == len(self.cards)
            return True

        wait_for(usable, f"{self.name} to offer its cards", RECOVERY_SECONDS)


class Team:
    """A namespace that maps FUNCTIONS. Its pods print the function of their port."""

    def __init__(self, api, namespace):
        self.api = api
        self.namespace = namespace
        for name, afu_id in FUNCTIONS.items():
            mapping = workloads.function_mapping(name, afu_id, interface_id=interface_of(name))
            api.create(mapping, namespace)
        wait_for(lambda: self.admit("rare"))

    def _create(self, function, script=PRINT_FUNCTIONS, on=None, query=None, **spec):
        if on:
            spec["nodeSelector"] = {"kubernetes.io/hostname": on.name}
        pod = workloads.pod(workloads.container("main", {function: 1}, script), **spec)
        return self.api.create(pod, self.namespace, **(query or {}))

    def admit(self, function):
        """A dry run. Raises ApiError unless a webhook admits such a pod."""
        return self._create(function, query={"dryRun": "All"})

    def run(self, function, script=PRINT_FUNCTIONS, on=None, **spec):
        """Creates a pod. `on` is a Worker, for a pod that may go to no other."""
        return Pod(self.api, self._create(function, script, on, **spec))

    def keep_running(self, function, on=None):
        """Returns the pod once it has read its function."""
        pod = self.run(function, f"{PRINT_FUNCTIONS}; {KEEP_RUNNING}", on).wait_phase("Running")
        assert wait_for(pod.output) == [FUNCTIONS[function]]
        return pod


def node_of(pod):
    return pod.get()["spec"].get("nodeName")
