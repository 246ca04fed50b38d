"""New builds of a Bitstream, as pods and cards see them. test/multinode has them under load."""

import hashlib
import json

from support import binary, bitstreams, cards, workloads
from support.cards import INTERFACE, NLB0, NLB3
from support.delivery import Build, Declaration, Signer
from support.operating import Report, add_device, condition
from support.waiting import wait_for


def builds(count):
    return [Build(INTERFACE, NLB3, build=number) for number in range(1, count + 1)]


def declare(rig, server, build, name="nlb3", **spec):
    url = server.serve(f"/{build.sha256}", build.data)
    return Declaration(rig.api, build, url, name=name, **spec)


def start(rig, card_count, *flags, **options):
    """The store has only what the test has put there."""
    added = rig.add_cards(card_count, **options)
    rig.store.mkdir(exist_ok=True)
    rig.agent_flags += flags
    rig.start_controller()
    rig.start_agent().wait_ready()
    return added


def loads_of(rig):
    loads = sorted((load for card in rig.cards for load in card.loads), key=lambda it: it["time"])
    return [(load["build"], load["result"]) for load in loads]


def build_of(rig, pod):
    """By the log of the card that the pod runs on."""
    port = rig.held_port(pod.wait_phase("Running"))
    return next(card for card in rig.cards if card.port is port).loads[-1]["build"]


def build_for_new_pod(rig, team):
    """And the pod, which has gone again."""
    pod = rig.run_lasting(team, NLB3)
    build = build_of(rig, pod)
    pod.remove()
    return build, pod


def test_many_pods_at_once_put_a_bad_build_on_one_card_and_all_get_the_good_one(rig, team, server):
    good, bad = builds(2)
    declaration = declare(rig, server, good)
    start(rig, 4, afu_id=NLB0)
    declaration.wait()
    assert build_for_new_pod(rig, team)[0] == "1"
    # With another function on every idle card, only a pod's card can try the next build.
    for card in rig.cards:
        card.port.reset(NLB0)
        rig.wait_status(card.port, afuId=NLB0, holder=None)
    declaration.redeclare(server, bad.damaged())
    declaration.wait("AwaitingTrial", f"build {good.sha256[:12]} stays in service")

    pods = [rig.run_lasting(team, NLB3) for _ in rig.cards]

    assert [build_of(rig, pod) for pod in pods] == ["1"] * 4
    assert [load for load in loads_of(rig) if load[0] != "1"] == [("2", "EIO")]
    assert declaration.wait("Rejected", "CRC")["inService"] == good.sha256
    for pod in pods:
        assert good.sha256[:12] in wait_for(lambda: pod.events("EarlierBuild"))[0]
        assert not pod.events("Failed")
    assert "CRC" in wait_for(lambda: declaration.events("RolloutFailed"))[0]
    assert rig.controller.metric(
        "kubefpga_bitstream_failing", bitstream="nlb3", reason="Rejected") == 1
    Report(rig.cluster.kubeconfig, "explain", "pod", pods[0].name, "-n", team).says(
        "bitstream", "warning", "earlier build of Bitstream nlb3", good.sha256, "Rejected")
    Report(rig.cluster.kubeconfig, "check").says("bitstreams", "failed", "nlb3", "CRC")


def test_a_first_build_that_is_bad_reaches_one_card_and_is_never_ready_again(rig, team, server):
    (good,) = builds(1)
    declaration = declare(rig, server, good.damaged())
    start(rig, 3, afu_id=NLB0)
    declaration.wait(message="no card has loaded it yet")

    pods = [rig.run_once(team, NLB3) for _ in rig.cards]

    assert "inService" not in declaration.wait("Rejected")
    wait_for(lambda: any(card.resets for card in rig.cards))
    assert loads_of(rig) == [("1", "EIO")]
    declaration.redeclare(server, good)
    declaration.wait()
    for pod in pods:
        pod.nudge()
    assert [pod.result() for pod in pods] == [[NLB3]] * 3


def test_in_mode_af_a_card_that_fails_its_trial_gets_its_function_back(rig, server):
    good, bad = builds(2)
    resource = workloads.af_resource(NLB3)
    declaration = declare(rig, server, good)
    (card,) = start(rig, 1, "--mode", "af", afu_id=NLB3)
    declaration.wait_proven()

    declaration.redeclare(server, bad.damaged())

    declaration.wait("Rejected")
    wait_for(lambda: loads_of(rig) == [("1", "ok"), ("2", "EIO"), ("1", "ok")])
    rig.wait_status(card.port, healthy=True, afuId=NLB3, resource=resource)
    assert [record["resource"] for record in rig.agent.logs("offering port")] == [resource]


def test_an_inherited_file_serves_until_a_declared_build_loads_and_is_never_lost(rig, team, server):
    inherited, bad, new = builds(3)
    path = inherited.place_in(rig.store)
    declaration = declare(rig, server, bad.damaged())
    start(rig, 2)
    declaration.wait("Rejected")
    build, pod = build_for_new_pod(rig, team)
    assert build == "1"
    assert "placed by hand" in wait_for(lambda: pod.events("EarlierBuild"))[0]

    declaration.redeclare(server, new)

    declaration.wait()
    assert build_for_new_pod(rig, team)[0] == "3"
    declaration.delete()
    wait_for(lambda: not (rig.store / new.kept_name).exists())
    assert path.read_bytes() == inherited.data
    assert build_for_new_pod(rig, team)[0] == "1"


def test_a_key_that_is_removed_withdraws_a_build_that_the_card_holds(
        rig, team, server, tmp_path):
    old, new = builds(2)
    first, second = Signer(tmp_path), Signer(tmp_path)
    keys = tmp_path / "keys.pem"
    keys.write_text(first.public_pem + second.public_pem)
    declaration = declare(rig, server, old, signature=first.base64(old))
    start(rig, 1, "--public-keys", keys)
    declaration.wait_proven()
    declaration.change(url=f"{server.origin}/typo", sha256=new.sha256, signature=second.base64(new))
    declaration.wait("DownloadFailed", "stays in service")
    assert build_for_new_pod(rig, team)[0] == "1"

    keys.write_text(second.public_pem)

    pod = rig.run_once(team, NLB3)
    pod.wait_blocked("[Bitstream")
    wait_for(lambda: "inService" not in declaration.get()["status"])
    declaration.redeclare(server, new)
    declaration.wait()
    pod.nudge()
    assert pod.result() == [NLB3] and loads_of(rig) == [("1", "ok"), ("2", "ok")]


def test_a_mapping_gets_the_oldest_of_two_builds_until_it_is_deleted(rig, team, server):
    older, younger = builds(2)
    declarations = [declare(rig, server, older, "a-older"),
                    declare(rig, server, younger, "b-younger")]
    (card,) = start(rig, 1, afu_id=NLB0)
    declarations[0].wait()
    declarations[1].wait("Conflict")

    pod = rig.run_lasting(team, NLB3)

    assert build_of(rig, pod) == "1"
    shown = f"Bitstream a-older, sha256 {older.sha256}"
    assert shown in wait_for(lambda: pod.events("Programmed"))[0]
    report = Report(rig.cluster.kubeconfig, "explain", "pod", pod.name, "-n", team)
    report.says("bitstream", "ok", rig.device_name(card.port), shown)
    report.says("bitstream", "warning", "b-younger", "gets the oldest, a-older")

    def devices(output):
        return binary.run("devices", "--kubeconfig", rig.cluster.kubeconfig, "-o", output).stdout

    assert {"a-older", older.sha256[:12]} <= set(devices("wide").split())
    (row,) = json.loads(devices("json"))
    assert (row["bitstream"], row["sha256"]) == ("a-older", older.sha256)

    pod.remove()
    for declaration in reversed(declarations):
        declaration.delete()
    rig.run_once(team, NLB3).wait_blocked("[BitstreamMissing]")


def leave_as_an_earlier_release(rig, card, build, declaration):
    """Its store, receipt, state and objects, with the build delivered and on the card."""
    placed = build.place_in(rig.store).stat()
    hidden = rig.store / INTERFACE / ".downloads"
    hidden.mkdir()
    (hidden / f"{NLB3}.json").write_text(json.dumps({"files": [
        {"inode": placed.st_ino, "size": placed.st_size, "modifiedNs": placed.st_mtime_ns}]}))
    (hidden / f"{NLB3}.part-Ab12Cd").write_text("of a download that was killed")

    held = {"storeId": NLB3,
            "payloadSha256": hashlib.sha256(bitstreams.payload_of(build.data)).hexdigest()}
    add_device(rig.api, rig.node, int(card.pci_address.split(":")[1], 16), afuId=NLB3,
               bitstream=held, programCount=7,
               bitstreams=[{"name": declaration.name, "sha256": build.sha256, "state": "Ready"}])
    rig.state.mkdir()
    cards.save_as_held(rig.state, card.port.id, held=False, holderNamespace="", holderPod="",
                       mode="region", resource=workloads.REGION, afuId=NLB3, programCount=7,
                       fileIdentity="1:2:3:4:5:governed",
                       objectUid=rig.device(card.port)["metadata"]["uid"], **held)
    rig.api.patch("Bitstream", declaration.name, {"status": {
        "ready": "1/1", "readyNodes": 1, "wantedNodes": 1, "failedNodes": 0,
        "observedGeneration": 1,
        "conditions": [condition("Ready", True, "Staged"),
                       condition("Conflict", False, "NoConflict")]}}, subresource="status")


def test_what_an_earlier_release_delivered_stays_in_service_and_can_be_rolled_back_to(
        rig, team, server):
    old, new = builds(2)
    declaration = declare(rig, server, old)
    (card,) = rig.add_cards(afu_id=NLB3)
    leave_as_an_earlier_release(rig, card, old, declaration)

    start(rig, 0)

    wait_for(lambda: declaration.get()["status"].get("inService") == old.sha256)
    assert rig.run_once(team, NLB3).result() == [NLB3]
    assert declaration.condition("Ready")["lastTransitionTime"].startswith("2020")
    status = rig.wait_status(card.port, programCount=7, holder=None)["status"]
    assert status["bitstream"]["sha256"] == old.sha256
    assert not card.loads and not list(rig.store.glob("*/.downloads/*.part-*"))

    declaration.redeclare(server, new)
    new.wait_in(rig.store)
    declaration.redeclare(server, old)
    declaration.wait()
    assert build_for_new_pod(rig, team)[0] == "1"
    assert [request.target for request in server.requests] == [f"/{new.sha256}"]
    declaration.delete()
    wait_for(lambda: not old.path_in(rig.store).exists())
