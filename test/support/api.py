"""A small Kubernetes REST client, since each start of kubectl costs much CPU."""

import contextlib
import http.client
import json
import select
import ssl
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import yaml

from support.binary import parse_metrics
from support.waiting import DEADLINE_SECONDS, wait_for

# The kinds that a test can name alone. Any other is named with its version: "batch/v1/CronJob".
KINDS = {
    "v1": "ConfigMap Event Namespace Node Pod ResourceQuota Secret Service ServiceAccount",
    "admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration",
    "apiextensions.k8s.io/v1": "CustomResourceDefinition",
    "apps/v1": "DaemonSet Deployment ReplicaSet",
    "batch/v1": "Job",
    "coordination.k8s.io/v1": "Lease",
    "fpga.intel.com/v2": "AcceleratorFunction FpgaRegion",
    "kubefpga.io/v1alpha1": "Bitstream FpgaDevice FpgaFunction FpgaPool KernelTuning",
    "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "resource.k8s.io/v1": "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice",
}
VERSIONS = {kind: version for version, kinds in KINDS.items() for kind in kinds.split()}


class ApiError(AssertionError):
    """A refusal by the API server. It is an AssertionError so that wait_for() tries again."""

    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


def load_yaml(path):
    """The objects of a file."""
    return [document for document in yaml.safe_load_all(Path(path).read_text()) if document]


def has_ended(idle_socket):
    poll = select.poll()
    poll.register(idle_socket, select.POLLIN)
    return bool(poll.poll(0))


class Api:
    """Thread-safe. Further keyword arguments of a method are query parameters: dryRun="All"."""

    def __init__(self, kubeconfig, token=None, connect=None):
        """`token` replaces the admin's certificate; `connect`, socket.create_connection."""
        config = load_yaml(kubeconfig)[0]
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.server = cluster["server"]
        self.ca_file = Path(cluster["certificate-authority"])
        self.warnings = []  # of the last request
        self._tls = ssl.create_default_context(cafile=self.ca_file)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        if not token:
            self._tls.load_cert_chain(user["client-certificate"], user["client-key"])
        self._connect = connect
        self._resources = {}
        self._idle_connections = []

    def _take_connection(self):
        """An earlier one if it is still open, since a handshake costs more than most requests."""
        with contextlib.suppress(IndexError):
            while True:
                connection = self._idle_connections.pop()
                if connection.sock and not has_ended(connection.sock):
                    return connection
                connection.close()
        connection = http.client.HTTPSConnection(
            urlsplit(self.server).netloc, context=self._tls, timeout=DEADLINE_SECONDS)
        if self._connect:
            connection._create_connection = self._connect
        return connection

    def request(self, method, path, body=None, content_type="application/json", **query):
        """Returns the decoded JSON, or text for other answers. Raises ApiError."""
        __tracebackhide__ = True
        connection = self._take_connection()
        try:
            connection.request(
                method, f"{path}?{urlencode(query)}" if query else path,
                None if body is None else json.dumps(body).encode(),
                {"Content-Type": content_type, **self._headers})
            response = connection.getresponse()
            answer = response.read().decode(errors="replace")
        except BaseException:
            connection.close()
            raise
        self._idle_connections.append(connection)
        self.warnings = response.headers.get_all("Warning", [])
        if response.headers.get_content_type() == "application/json":
            answer = json.loads(answer)
        if response.status >= 400:
            message = answer.get("message") if isinstance(answer, dict) else answer
            raise ApiError(response.status, message)
        return answer

    def path(self, kind, name=None, namespace=None, subresource=None):
        version, _, kind = kind.rpartition("/")
        version = version or VERSIONS[kind]
        prefix = "/api/v1" if version == "v1" else f"/apis/{version}"
        if (version, kind) not in self._resources:
            for resource in self.request("GET", prefix)["resources"]:
                if "/" not in resource["name"]:
                    self._resources[version, resource["kind"]] = resource
        if (version, kind) not in self._resources:
            raise ApiError(404, f"{version} has no {kind}")
        resource = self._resources[version, kind]
        scope = f"namespaces/{namespace}" if namespace and resource["namespaced"] else None
        return "/".join(filter(None, [prefix, scope, resource["name"], name, subresource]))

    def _path_of(self, obj, namespace, named=True, subresource=None):
        metadata = obj["metadata"]
        return self.path(
            f"{obj['apiVersion']}/{obj['kind']}", metadata["name"] if named else None,
            namespace or metadata.get("namespace", "default"), subresource)

    def create(self, obj, namespace=None, **query):
        return self.request("POST", self._path_of(obj, namespace, named=False), obj, **query)

    def apply(self, obj, namespace=None):
        """Creates or updates, by server-side apply."""
        return self.request("PATCH", self._path_of(obj, namespace), obj,
                            "application/apply-patch+yaml", fieldManager="test", force="true")

    def update(self, obj, subresource=None, **query):
        return self.request("PUT", self._path_of(obj, None, subresource=subresource), obj, **query)

    def get(self, kind, name, namespace=None):
        return self.request("GET", self.path(kind, name, namespace))

    def find(self, kind, name, namespace=None):
        """As get(), but None when there is no such object."""
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def list(self, kind, namespace=None, **query):
        return self.request("GET", self.path(kind, None, namespace), **query)["items"]

    def patch(self, kind, name, patch, namespace=None, subresource=None, **query):
        """A dict is a merge patch, and a list is a JSON patch."""
        flavour = "json" if isinstance(patch, list) else "merge"
        return self.request("PATCH", self.path(kind, name, namespace, subresource), patch,
                            f"application/{flavour}-patch+json", **query)

    def delete(self, kind, name, namespace=None, **query):
        """With None for a name, deletes all of the kind."""
        return self.request("DELETE", self.path(kind, name, namespace), **query)

    def count_requests(self, *verbs, **labels):
        """How many the server has answered with one of these verbs, and all of these labels."""
        samples = parse_metrics(self.request("GET", "/metrics"))
        return sum(count for series, count in samples.items()
                   if series.startswith("apiserver_request_total{")
                   and any(f'verb="{verb}"' in series for verb in verbs)
                   and all(f'{label}="{value}"' in series for label, value in labels.items()))

    def create_namespace(self):
        """Makes a namespace with a new name, and returns the name."""
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "test-"}}
        return self.create(namespace)["metadata"]["name"]

    def apply_crds(self, *files):
        """Applies CRDs and waits until they are served."""
        crds = [self.apply(crd) for file in files for crd in load_yaml(file)]
        for spec in (crd["spec"] for crd in crds):
            kind = f"{spec['group']}/{spec['versions'][-1]['name']}/{spec['names']['kind']}"
            wait_for(lambda: self.list(kind) is not None, f"{kind} to be served")

    def token(self, service_account, namespace, **spec):
        """A token of an existing service account. `spec` is the TokenRequest's."""
        path = self.path("ServiceAccount", service_account, namespace, "token")
        return self.request("POST", path, {"spec": spec})["status"]["token"]
