"""Mappings and pods for tests of the controller and the agent."""

import base64
import hashlib

from support.cards import INTERFACE, NLB0, NLB3

PREFIX = "fpga.intel.com/"
REGION = f"{PREFIX}region-{INTERFACE}"
MATRIX = "5eed" * 8
FUNCTIONS = {"nlb0": NLB0, "nlb3": NLB3, "matrix": MATRIX}


def af_resource(afu_id):
    digits = INTERFACE + afu_id + ("00" if len(afu_id) == 40 else "")
    both = base64.urlsafe_b64encode(bytes.fromhex(digits)).decode().rstrip("=")
    return f"{PREFIX}af-{INTERFACE[:3]}.{afu_id[:3]}.{both}"


def warm_label(afu_id):
    return "warm.kubefpga.io/" + hashlib.sha256((INTERFACE + afu_id).encode()).hexdigest()[:32]


def pool(name, afu_id, replicas, **spec):
    return {
        "apiVersion": "kubefpga.io/v1alpha1", "kind": "FpgaPool", "metadata": {"name": name},
        "spec": {"interfaceId": INTERFACE, "afuId": afu_id, "replicas": replicas, **spec}}


def bitstream(name, afu_id, sha256):
    """For tests in which no agent runs, so that nothing is fetched."""
    return {
        "apiVersion": "kubefpga.io/v1alpha1", "kind": "Bitstream", "metadata": {"name": name},
        "spec": {"interfaceId": INTERFACE, "afuId": afu_id, "sha256": sha256,
                 "url": "http://127.0.0.1:1/unused"}}


def function_mapping(name, afu_id, mode="region", interface_id=INTERFACE):
    return {
        "apiVersion": "fpga.intel.com/v2", "kind": "AcceleratorFunction",
        "metadata": {"name": name},
        "spec": {"mode": mode, "interfaceId": interface_id, "afuId": afu_id}}


def region_mapping(name, interface_id=INTERFACE):
    return {
        "apiVersion": "fpga.intel.com/v2", "kind": "FpgaRegion", "metadata": {"name": name},
        "spec": {"interfaceId": interface_id}}


def map_functions(api, namespace, names=FUNCTIONS):
    for name in names:
        api.create(function_mapping(name, FUNCTIONS[name]), namespace)


def container(name, limits, script="true", **fields):
    """The names in `limits` come without their prefix."""
    return {
        "name": name, "image": "localhost/busybox:test", "imagePullPolicy": "Never",
        "command": ["sh", "-c", script],
        "resources": {"limits": {PREFIX + key: count for key, count in limits.items()}}, **fields}


def admitted_container(name, *afu_ids, **fields):
    """As the webhook leaves one that asked for these functions, or for one whole card."""
    env = [
        {"name": f"FPGA_{part}_{number}", "value": value}
        for number, afu_id in enumerate(afu_ids, 1)
        for part, value in (("REGION", INTERFACE), ("AFU", afu_id))]
    return container(name, {REGION.removeprefix(PREFIX): len(afu_ids) or 1}, env=env, **fields)


def pod(*containers, name=None, labels=None, **spec):
    naming = {"name": name} if name else {"generateName": "pod-"}
    return {
        "apiVersion": "v1", "kind": "Pod", "metadata": {**naming, "labels": labels or {}},
        "spec": {
            "containers": list(containers), "restartPolicy": "Never",
            "automountServiceAccountToken": False, "terminationGracePeriodSeconds": 1, **spec}}
