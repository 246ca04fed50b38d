"""One open registry, to which tests push. They may pull through others on the same folder."""

import contextlib

import pytest

from support import binary
from support.authority import new_authority
from support.delivery import BareNode, new_id
from support.registry import Front, Registry, TokenServer


@pytest.fixture(scope="session")
def registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry")) as registry:
        yield registry


@pytest.fixture(scope="session")
def authority(registry):
    return new_authority(registry.folder)


@pytest.fixture(scope="session")
def basic_registry(registry, authority):
    with Registry(registry.folder, authority.issue(), password=True) as guarded:
        yield guarded


@pytest.fixture(scope="session")
def tokens(registry, authority):
    with TokenServer(registry.folder, authority.issue()) as server:
        yield server


@pytest.fixture(scope="session")
def bearer_registry(registry, authority, tokens):
    with Registry(registry.folder, authority.issue(), auth=tokens.settings) as guarded:
        yield guarded


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def front(stack, registry):
    return stack.enter_context(Front(registry))


@pytest.fixture
def interface():
    return new_id()


@pytest.fixture(scope="session")
def controller(control_plane):
    with binary.Daemon("controller", "--kubeconfig", control_plane.kubeconfig) as controller:
        yield controller.wait_ready()


@pytest.fixture
def node(control_plane, controller, interface):
    """With one card, and no agent yet."""
    with BareNode(control_plane, interface) as node:
        yield node
    control_plane.api.delete("Bitstream", None)
