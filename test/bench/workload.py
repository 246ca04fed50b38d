"""What the benchmark sends: review bodies from a real API server, and mappings."""

import contextlib
import http.server
import json
import ssl
import threading

from support import claiming
from support.admission import NLB0, NLB3, container, function, pod, registration
from support.api import load_yaml
from support.paths import REPO
from support.tuning import EXAMPLE, kernel_tuning
from support.waiting import wait_for

FUNCTION = "arria10.dcp1.2-nlb0-orchestrated"
FEW = 21
MANY = 10000
NAMESPACES = 1000


def few_mappings():
    examples = load_yaml(REPO / "docs/examples/mappings.yaml")
    return examples + [function(f"extra-{i}") for i in range(FEW - len(examples))]


def few_objects():
    """With the example's four entries for FUNCTION, so that every patch has all its parts."""
    entries = load_yaml(EXAMPLE)[0]["spec"]["entries"]
    return few_mappings() + [kernel_tuning("tuning", [FUNCTION], entries)]


def function_objects():
    """An FpgaFunction with two builds."""
    return [claiming.build("first", NLB0), claiming.build("second", NLB3, claiming.OTHER_INTERFACE),
            claiming.fpga_function("either", "first", "second")]


def more_mappings():
    """With few_mappings() and the namespace `default`, they make MANY in NAMESPACES."""
    return [function(f"function-{i}", afu=f"{i:032x}", namespace=f"team-{i % (NAMESPACES - 1)}")
            for i in range(MANY - FEW)]


def service_container(index, variables, with_fpga):
    env = [{"name": f"SETTING_{i}", "value": f"value-{i}-of-the-service"} for i in range(variables)]
    env[0] = {"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    probe = {"httpGet": {"path": "/healthz", "port": "http"}, "initialDelaySeconds": 5}
    made = container(
        {FUNCTION: 1} if with_fpga else {}, f"service-{index}", env=env,
        image="example.com/video/transcoder:4.12.0", args=["--config", "/etc/service/config.yaml"],
        ports=[{"name": "http", "containerPort": 8080 + index}],
        livenessProbe=probe, readinessProbe=probe,
        volumeMounts=[{"name": "config", "mountPath": "/etc/service"}],
        securityContext={"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}})
    for section in made["resources"].values():
        section.update(cpu="500m", memory="1Gi")
    return made


def service_pod(containers, variables, with_fpga):
    made = pod(*(service_container(i, variables, i < with_fpga) for i in range(containers)),
               volumes=[{"name": "config", "configMap": {"name": "service"}}])
    made["metadata"].update(labels={"app": "transcoder", "tier": "batch"},
                            annotations={"prometheus.io/scrape": "true"})
    return made


def small_pod():
    main = container({FUNCTION: 1}, command=["transcode", "--input", "/data/in"],
                     volumeMounts=[{"name": "data", "mountPath": "/data"}])
    for section in main["resources"].values():
        section.update({"cpu": "1", "memory": "1Gi", "hugepages-2Mi": "20Mi"})
    return pod(main, restartPolicy="Never", volumes=[{"name": "data", "emptyDir": {}}])


PODS = {
    "small": small_pod(),
    "typical": service_pod(containers=3, variables=12, with_fpga=1),
    "large": service_pod(containers=10, variables=73, with_fpga=2),
}


class Recorder(http.server.BaseHTTPRequestHandler):
    """A webhook that allows everything, and keeps the bodies."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.bodies.append(body)
        answer = json.dumps({
            "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
            "response": {"uid": json.loads(body)["request"]["uid"], "allowed": True}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def recorder(certificate):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*certificate)
    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.bodies = []
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def capture_bodies(api, certificate, folder):
    """Writes what the API server sends for each of PODS. Returns the paths by name."""
    paths = {name: folder / f"{name}.json" for name in PODS}
    with recorder(certificate) as server:
        api.create(registration("recorder", server.server_port, certificate[0]))
        for name, path in paths.items():
            wait_for(lambda: api.create(PODS[name], dryRun="All") and server.bodies)
            path.write_bytes(server.bodies[-1])
            server.bodies.clear()
        api.delete("MutatingWebhookConfiguration", "recorder")
    return paths


def ask_for_function(body):
    """The same review, with the FpgaFunction in place of Intel's name."""
    path = body.with_stem("function")
    path.write_text(body.read_text().replace(f"fpga.intel.com/{FUNCTION}", "kubefpga.io/either"))
    return path


def capture_claim_bodies(plane, certificate, folder):
    """As capture_bodies(), for the making and the allocation of the claim of a pod in mode dra."""
    api = plane.api
    rules = [{"apiGroups": ["resource.k8s.io"], "apiVersions": ["v1"], "operations": [operation],
              "resources": [resource]}
             for operation, resource in (("CREATE", "resourceclaims"),
                                         ("UPDATE", "resourceclaims/status"))]
    paths = {name: folder / f"{name}.json" for name in ("claim", "allocation")}
    with recorder(certificate) as server:
        # By its name it is called before the webhook, and so sees what that would.
        api.create(registration("a-recorder", server.server_port, certificate[0], rules=rules,
                                matchConditions=[]))
        with claiming.allocating(plane, folder) as daemons:
            node = claiming.DraNode(api, {}, {})
            for each in few_objects():
                api.apply(each)
            wait_for(lambda: api.list("ResourceClaimTemplate", "default"))
            server.bodies.clear()
            name = wait_for(lambda: api.create(pod(container({FUNCTION: 1}))))["metadata"]["name"]
            wait_for(lambda: api.get("Pod", name, "default")["spec"].get("nodeName") == node.name)
            daemons.remove_webhook()
    first = {}
    for body in server.bodies:
        request = json.loads(body)["request"]
        if not request["dryRun"]:
            first.setdefault(request["operation"], body)
    paths["claim"].write_bytes(first["CREATE"])
    paths["allocation"].write_bytes(first["UPDATE"])
    return paths
