"""From a tuner's file, through a real API server and the webhook, into a running SGEMV."""

import json

from support.admission import Webhook, container, function, make_certificate, pod
from support.tuning import registered_for, tuner_output, variables

# No row of CLBlast's own database has a work group of 4 for this kernel.
FASTEST = {"VW3": 2, "WGS3": 4, "WPT3": 2}
ALL_RIGHT = "rows that are right: 4096 of 4096\n"


def test_the_fastest_set_is_in_force_and_the_product_is_right(
        sgemv, kubefpga, control_plane, api, namespace, tmp_path):
    untuned = sgemv(None, compiling=True)
    [(kernel, usual_size)] = untuned.launches
    assert kernel == "XgemvFastRot" and usual_size != FASTEST["WGS3"]
    assert untuned.stdout == "parameter sets applied: 0\n" + ALL_RIGHT

    device = {"vendor": "Example", "name": "pthread-$(HOME) board"}
    results = tuner_output("xgemv_fast_rot", (2.5, {"VW3": 1, "WGS3": 64, "WPT3": 8}), (1, FASTEST),
                           vendor="Example", type="CPU", name="$(HOME) board")
    imported = kubefpga("tuning", "import", "--name", "gemv", "--function", "f", "-o", "json", "-",
                        stdin=results).stdout
    api.create(function("f"), namespace)
    api.create(json.loads(imported), namespace)
    with Webhook(make_certificate(tmp_path), "--kubeconfig", control_plane.kubeconfig) as webhook, \
            registered_for(api, webhook, namespace):
        [text] = variables(api.create(pod(container({"f": 1})), namespace)["spec"]["containers"][0])

    tuned = sgemv(text, compiling=True, **device)
    assert tuned.defines.items() >= FASTEST.items()
    assert tuned.launches == [("XgemvFastRot", FASTEST["WGS3"])]
    assert tuned.stdout == "parameter sets applied: 1\n" + ALL_RIGHT
