"""Pods, mappings and AdmissionReviews, and a webhook to send them to."""

import base64
import hashlib
import http.client
import json
import socket
import ssl
from pathlib import Path

import jsonpatch

from support.binary import Daemon
from support.commands import command
from support.waiting import DEADLINE_SECONDS

PREFIX = "fpga.intel.com/"
LABEL = "kubefpga.io/fpga"
ANNOTATION = "kubefpga.io/bitstreams"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"

ARRIA = "69528db6eb31577a8c3668f9faa081f6"
STRATIX = "bfac4d851ee856fe8c95865ce1bbaa2d"
NLB0 = "d8424dc4a4a3c413f89e433683f9040b"
NLB3 = "f7df405cbd7acf7222f144b0b93acd18"

MATCH_CONDITION = (
    "['containers', 'initContainers'].exists(f, f in object.spec && object.spec[f] != null && "
    "object.spec[f].exists(c, has(c.resources) && ['limits', 'requests'].exists(r, "
    "r in c.resources && c.resources[r].exists(k, k.startsWith('fpga.intel.com/')))))")


def function(name, interface=ARRIA, afu=NLB0, mode="region", **metadata):
    return {"apiVersion": "fpga.intel.com/v2", "kind": "AcceleratorFunction",
            "metadata": {"name": name, **metadata},
            "spec": {"interfaceId": interface, "afuId": afu, "mode": mode}}


def region(name, interface=ARRIA, **metadata):
    return {"apiVersion": "fpga.intel.com/v2", "kind": "FpgaRegion",
            "metadata": {"name": name, **metadata}, "spec": {"interfaceId": interface}}


def af_name(interface, afu):
    """A node-level name without its prefix, worked out apart from the product."""
    encoded = base64.urlsafe_b64encode(bytes.fromhex(interface + afu)).decode().rstrip("=")
    return f"af-{interface[:3]}.{afu[:3]}.{encoded}"


def fpgas(counts):
    """{"name": 1} as the entries of limits or requests."""
    return {PREFIX + name: str(count) for name, count in counts.items()}


def container(counts, name="main", **fields):
    return {"name": name, "image": "example", **fields,
            "resources": {"limits": fpgas(counts), "requests": fpgas(counts)}}


def pod(*containers, **spec):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "fpga-"},
            "spec": {"containers": list(containers), **spec}}


def pairs(*functions):
    """The env entries for (interface, afu) tuples, numbered from 1."""
    return [{"name": f"FPGA_{kind}_{n}", "value": value}
            for n, ids in enumerate(functions, 1) for kind, value in zip(("REGION", "AFU"), ids)]


def warm_term(interface, afu, weight=100):
    """The term of a node affinity that prefers nodes which hold the function."""
    key = "warm.kubefpga.io/" + hashlib.sha256((interface + afu).encode()).hexdigest()[:32]
    return {"weight": weight,
            "preference": {"matchExpressions": [{"key": key, "operator": "Exists"}]}}


def warm_terms(interface, afu, namespace="default"):
    """That one, and its like for the cards that are reserved for the namespace."""
    reserved = warm_term(interface, afu)
    [expression] = reserved["preference"]["matchExpressions"]
    expression["key"] = f"{namespace}.{expression['key']}"
    return [warm_term(interface, afu), reserved]


def file_term(interface, afu):
    """The term that prefers nodes which have the function's file."""
    key = f"{interface}.nofile.kubefpga.io/{afu}"
    return {"weight": 100,
            "preference": {"matchExpressions": [{"key": key, "operator": "DoesNotExist"}]}}


def steering_terms(needs, functions, namespace="default"):
    """The two required terms, for {resource without its prefix: count} and (interface, afu)s."""
    def expression(key, operator, values):
        return {"key": key, "operator": operator, "values": list(map(str, values))}

    files = [expression(f"{interface}.nofile.kubefpga.io/{afu}", "NotIn", ["barred"])
             for interface, afu in functions]
    anyone = [expression(f"room.kubefpga.io/{name}", "NotIn", range(count))
              for name, count in needs.items()]
    tenant = [expression(f"{namespace}.room.kubefpga.io/{name}", "Gt", [count - 1])
              for name, count in needs.items()]
    return [{"matchExpressions": anyone + files}, {"matchExpressions": tenant + files}]


def _repulsion(node_label, uses, count):
    key = f"uses.kubefpga.io/{uses}"
    expressions = [{"key": key, "operator": "Exists"}]
    if count > 1:
        expressions.append({"key": key, "operator": "NotIn",
                            "values": list(map(str, range(1, count)))})
    return {"labelSelector": {"matchExpressions": expressions}, "topologyKey": node_label}


def anti_affinity_terms(needs, functions, namespace="default"):
    """They keep a pod off a node where its namespace is full, or whose pods lack a new build."""
    return ([_repulsion(f"{count}.{namespace}.full.kubefpga.io/{name}", name, count)
             for name, count in needs.items()] +
            [_repulsion(f"{interface}.draining.kubefpga.io/{afu}", afu, 1)
             for interface, afu in functions])


def uses_labels(needs, functions):
    counts = {**needs, **{afu: 1 for _, afu in functions}}
    return {f"uses.kubefpga.io/{name}": str(count) for name, count in counts.items()}


def review(obj, namespace="default", **request):
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "0c5e0ba6-4c3c-4d54-9f0e-0d1c5e0ba6aa", "operation": "CREATE",
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": namespace, "object": obj, **request}}


def headers(length):
    """The start of a request, for a test that sends the body by itself."""
    return (b"POST /pods HTTP/1.1\r\nHost: webhook\r\nContent-Type: application/json\r\n"
            b"Content-Length: %d\r\n\r\n" % length)


def write_mappings(path, mappings):
    path.write_text("\n---\n".join(map(json.dumps, mappings)))
    return path


def make_certificate(folder):
    """A self-signed one for 127.0.0.1. Returns the paths of the certificate and its key."""
    cert, key = folder / "tls.crt", folder / "tls.key"
    command("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
            "-nodes", "-days", "2", "-subj", "/CN=webhook", "-addext",
            "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert)
    return cert, key


def registration(name, port, cert, **fields):
    """A MutatingWebhookConfiguration for a webhook on loopback."""
    return {
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [{
            "name": "pods.kubefpga.io", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "failurePolicy": "Fail", "reinvocationPolicy": "IfNeeded", "timeoutSeconds": 30,
            "clientConfig": {"url": f"https://127.0.0.1:{port}/pods",
                             "caBundle": base64.b64encode(cert.read_bytes()).decode()},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"],
                       "resources": ["pods"]}],
            "matchConditions": [{"name": "fpga", "expression": MATCH_CONDITION}], **fields}]}


class Webhook(Daemon):
    """A webhook on a free port. `certificate` is what make_certificate() returns."""

    def __init__(self, certificate, *flags, **options):
        self.cert, key = certificate
        super().__init__("webhook", "--listen", "127.0.0.1:0", "--shutdown-delay", "0s",
                         "--tls-cert", self.cert, "--tls-key", key, *flags, **options)
        self.port = self.wait_log("serving admission")["port"]
        self.tls = ssl.create_default_context(cafile=self.cert)

    def connect(self):
        return http.client.HTTPSConnection(
            "127.0.0.1", self.port, timeout=DEADLINE_SECONDS, context=self.tls)

    def socket(self, handshake=True):
        plain = socket.create_connection(("127.0.0.1", self.port), DEADLINE_SECONDS)
        return self.tls.wrap_socket(plain, server_hostname="127.0.0.1") if handshake else plain

    def post(self, body, connection=None, method="POST", path="/pods?timeout=10s",
             content_type="application/json"):
        """`body` is an object, bytes, or an iterator of chunks. The response has a `text`."""
        own = connection or self.connect()
        try:
            own.request(method, path, json.dumps(body).encode() if isinstance(body, dict) else body,
                        {"Content-Type": content_type} if content_type else {})
            response = own.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            if not connection:
                own.close()

    def answer(self, body, connection=None):
        """The `response` of the AdmissionReview that comes back."""
        response = self.post(body, connection)
        assert response.status == 200, response.text
        return json.loads(response.text)["response"]

    def admit(self, obj, namespace="default", connection=None):
        """The pod after its patch, which an independent library applies."""
        answer = self.answer(review(obj, namespace), connection)
        assert answer["allowed"], answer["status"]["message"]
        return jsonpatch.apply_patch(obj, json.loads(base64.b64decode(answer.get("patch", "W10="))))

    def denial(self, obj, namespace="default"):
        answer = self.answer(review(obj, namespace))
        assert not answer["allowed"] and "patch" not in answer
        return answer["status"]["message"]

    def unread_bytes(self):
        """What clients have sent that the webhook has not yet taken from the kernel."""
        port, total = f":{self.port:04X}", 0
        for line in Path("/proc/net/tcp").read_text().splitlines()[1:]:
            _, local, remote, _, queues = line.split()[:5]
            to_send, to_read = (int(size, 16) for size in queues.split(":"))
            total += to_read * local.endswith(port) + to_send * remote.endswith(port)
        return total
