"""What the agent tells kubelet and a container."""

from support import bitstreams, cards, workloads
from support.cards import NLB0, NLB3
from support.rig import PRINT_FUNCTIONS
from support.waiting import wait_for
from support.workloads import PREFIX, admitted_container, af_resource

KERNELS = {"fft": "a" * 40, "gemm": "b" * 40}


def test_a_container_is_told_which_of_its_ports_has_which_aocx(rig, team):
    rig.start(2)
    inner = cards.make_bitstream(rig.store / "inner.gbs", NLB3).read_bytes()
    for name, digest in KERNELS.items():
        aocx = bitstreams.aocx(inner, digest)
        (rig.store / cards.INTERFACE / f"{digest}.aocx").write_bytes(aocx)
        rig.api.create(workloads.function_mapping(name, digest), team)

    def told(pod, **query):
        words = wait_for(lambda: pod.output(**query))
        return {words[i]: words[i + 1:i + 4] for i in range(0, len(words), 4)}

    def loaded():
        names = {digest: name for name, digest in KERNELS.items()}
        statuses = (rig.device(card.port)["status"] for card in rig.cards)
        held = (status["bitstream"]["storeId"] for status in statuses)
        return {card.port.id: [digest, names[digest], f"/dev/{card.port.name}"]
                for card, digest in zip(rig.cards, held)}

    script = ("cd /run/kubefpga/devices; "
              "echo $(for port in *; do echo $port; cat $port/function $port/mapping $port/path; "
              "done)")
    container = admitted_container("main", *KERNELS.values(), script=script,
                                   securityContext={"runAsUser": 1000})
    pod = rig.run(team, container).wait_phase("Succeeded")
    assert told(pod) == loaded()
    assert sorted(digest for digest, _, _ in told(pod).values()) == list(KERNELS.values())


def test_a_pod_gets_its_namespaces_card_and_never_anothers(rig, team):
    for card in rig.add_cards(3):
        card.add_memory(clearable=False)
    rig.start(0)
    other = rig.make_team()

    # By idleness alone, the third pod would reserve the last card.
    for namespace, afu_id in (team, NLB0), (other, NLB0), (team, NLB3):
        assert rig.run_once(namespace, afu_id).result() == [afu_id]
    reserved = [rig.device(card.port)["status"].get("reservedFor", "") for card in rig.cards]
    assert sorted(reserved) == sorted(["", team, other])

    too_many = rig.run_once(team, NLB0, NLB0, NLB0).wait_phase("Failed")
    assert "[CardReserved]" in too_many.get()["status"]["message"]


def test_in_mode_af_each_team_keeps_to_its_hand_loaded_port(rig, team):
    rig.set_mode("af")
    rig.add_cards(2, afu_id=NLB0)
    rig.start_controller()
    rig.start_agent()
    other = rig.make_team()
    limits = {af_resource(NLB0).removeprefix(PREFIX): 1}
    for namespace in team, other:
        rig.api.create(workloads.function_mapping("loaded", NLB0, mode="af"), namespace)

    for namespace in team, team, other:
        pod = rig.run(namespace, workloads.container("main", limits, PRINT_FUNCTIONS))
        assert pod.result() == [NLB0]


def test_a_device_is_offered_only_once_kubelet_has_been_reached(rig):
    (card,) = rig.add_cards()
    elsewhere = rig.root / "device-plugins"
    elsewhere.mkdir()
    rig.agent_flags = ["--device-plugin-dir", elsewhere]
    rig.start_agent()
    wait_for(lambda: str(elsewhere / "kubelet.sock")
             in rig.wait_condition(card.port, "Offered", "KubeletUnaware")["message"])

    rig.agent.stop()
    rig.agent_flags = []
    rig.start_agent()
    rig.wait_condition(card.port, "Offered", "Offered")
