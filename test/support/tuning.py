"""KernelTunings, and files in the form that CLBlast's tuners write."""

import contextlib
import json

from support.admission import LABEL, container, pod, registration
from support.paths import REPO
from support.waiting import wait_for

VARIABLE = "KUBEFPGA_TUNING"
EXAMPLE = REPO / "docs/examples/tuning.yaml"
EXAMPLE_FUNCTION = "matrix-mult"
EMULATOR = "Intel(R) FPGA Emulation Device"
KEYS = ("kernel", "precision", "vendor", "type", "architecture", "device")


def parameters(text):
    """A dict from text such as "A=1 B=2"."""
    return {name: int(value) for name, value in (pair.split("=") for pair in text.split())}


DIRECT = "KWID=2 MDIMAD=8 MDIMCD=8 NDIMBD=8 NDIMCD=8 PADA=1 PADB=0 VWMD=2 VWND=4 WGD=32"
# Each kernel's family in a tuner's file, and a set that it can run with.
KERNELS = {kernel: (family, parameters(text)) for kernel, family, text in [
    ("Copy", "copy", "COPY_DIMX=32 COPY_DIMY=8 COPY_VW=4 COPY_WPT=2"),
    ("GemmRoutine", "gemm_routine", "XGEMM_MIN_INDIRECT_SIZE=896"),
    ("Invert", "invert", "INTERNAL_BLOCK_SIZE=16 LOCALPAD=0 TMMWGSX=4 TMMWGSY=4"),
    ("Pad", "pad", "PAD_DIMX=32 PAD_DIMY=8 PAD_WPTX=2 PAD_WPTY=1"),
    ("Padtranspose", "padtranspose", "PADTRA_PAD=1 PADTRA_TILE=16 PADTRA_WPT=2"),
    ("Transpose", "transpose", "TRA_DIM=8 TRA_PAD=0 TRA_SHUFFLE=1 TRA_WPT=4"),
    ("TrsvRoutine", "trsv_routine", "TRSV_BLOCK_SIZE=24"),
    ("Xaxpy", "xaxpy", "VW=4 WGS=128 WPT=1"),
    ("Xconvgemm", "xconvgemm", DIRECT),
    ("Xdot", "xdot", "WGS1=128 WGS2=32"),
    ("Xgemm", "xgemm_1", "GEMMK=0 KREG=1 KWG=32 KWI=2 MDIMA=16 MDIMC=16 MWG=64 NDIMB=8 NDIMC=8 "
                         "NWG=64 SA=0 SB=1 STRM=0 STRN=0 VWM=4 VWN=2"),
    ("XgemmDirect", "xgemm_direct_2", DIRECT),
    ("Xgemv", "xgemv", "WGS1=64 WPT1=2"),
    ("XgemvFast", "xgemv_fast", "VW2=2 WGS2=64 WPT2=4"),
    ("XgemvFastRot", "xgemv_fast_rot", "VW3=8 WGS3=16 WPT3=8"),
    ("Xger", "xger", "WGS1=32 WGS2=4 WPT=2"),
]}


def values(kernel, **changes):
    """The kernel's set above. A change to None leaves that parameter out."""
    changed = {**KERNELS[kernel][1], **changes}
    return {name: value for name, value in changed.items() if value is not None}


def entry(kernel="Xgemv", precision=32, vendor="default", type="default", architecture="default",
          device="default", **changes):
    keys = dict(zip(KEYS, (kernel, precision, vendor, type, architecture, device)))
    return {**keys, "parameters": values(kernel, **changes)}


def key_of(an_entry):
    return tuple(an_entry[key] for key in KEYS)


def kernel_tuning(name, functions, entries, **metadata):
    return {"apiVersion": "kubefpga.io/v1alpha1", "kind": "KernelTuning",
            "metadata": {"name": name, **metadata},
            "spec": {"functions": list(functions), "entries": list(entries)}}


def tuner_output(family, *results, precision=32, vendor="Intel", type="accelerator",
                 architecture="", name=EMULATOR, **fields):
    """The text of a file. A result is (milliseconds, parameters)."""
    return json.dumps({
        "kernel_family": family, "precision": str(precision), "arg_m": "1024",
        "clblast_device_type": type, "clblast_device_vendor": vendor,
        "clblast_device_architecture": architecture, "clblast_device_name": name, **fields,
        "results": [{"kernel": "Any", "time": time, "parameters": {"PRECISION": precision, **tried}}
                    for time, tried in results]}, indent=2)


def variables(a_container):
    """The values of KUBEFPGA_TUNING in a container's env."""
    return [each.get("value") for each in a_container.get("env") or []
            if each["name"] == VARIABLE]


def delivered(a_container):
    """The entries that a container gets, or None."""
    found = variables(a_container)
    assert len(found) <= 1
    return json.loads(found[0]) if found else None


@contextlib.contextmanager
def registered_for(api, webhook, namespace):
    """Has the API server call the webhook for one namespace, which must map the function f."""
    def is_called():
        created = api.create(pod(container({"f": 1})), namespace, dryRun="All")
        return LABEL in created["metadata"].get("labels", {})

    selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    api.create(registration(namespace, webhook.wait_ready().port, webhook.cert,
                            namespaceSelector=selector))
    try:
        wait_for(is_called, "the API server to call the webhook")
        yield
    finally:
        api.delete("MutatingWebhookConfiguration", namespace)
