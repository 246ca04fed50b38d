"""Admission policies, as an administrator might set them."""

import contextlib
import uuid

GROUP = "admissionregistration.k8s.io/v1"


@contextlib.contextmanager
def refusing(api, group, resource, name):
    """Has the API server refuse updates of one object. That takes a moment to begin and to end."""
    policy = f"frozen-{uuid.uuid4().hex[:8]}"
    rule = {"apiGroups": [group], "apiVersions": ["*"], "operations": ["UPDATE"],
            "resources": [resource], "resourceNames": [name]}
    specs = {
        "ValidatingAdmissionPolicy": {"matchConstraints": {"resourceRules": [rule]},
                                      "validations": [{"expression": "false"}]},
        "ValidatingAdmissionPolicyBinding": {"policyName": policy, "validationActions": ["Deny"]}}
    for kind, spec in specs.items():
        api.create({"apiVersion": GROUP, "kind": kind, "metadata": {"name": policy}, "spec": spec})
    try:
        yield
    finally:
        for kind in specs:
            api.delete(f"{GROUP}/{kind}", policy)
