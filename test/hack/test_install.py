"""What `make install` installs, used through man, kubectl, bash and zsh."""

import os
import pty
import re
import select
import subprocess

import pytest

from support import workloads
from support.commands import command, make
from support.operating import add_device
from support.paths import REPO, tool
from support.waiting import wait_for

START_UP = {
    "bash": """
        source /usr/share/bash-completion/bash_completion
        source <(kubectl completion bash)""",
    "zsh": """
        fpath=("$XDG_DATA_DIRS/zsh/site-functions" $fpath)
        autoload compinit && compinit -u -D
        source <(kubectl completion zsh)
        bindkey -e""",
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("a stage")
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/k")
    return stage / "opt/k"


@pytest.fixture(scope="module")
def env(prefix, control_plane, tmp_path_factory):
    """That of a user who has installed it, and has a cluster with a pod."""
    control_plane.api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}})
    control_plane.api.create(workloads.pod(workloads.container("main", {}), name="trainer"), "team")
    add_device(control_plane.api, "n", 5)
    return {"PATH": f"{prefix}/bin:{os.path.dirname(tool('kubectl'))}:/usr/bin:/bin",
            "XDG_DATA_DIRS": str(prefix / "share"), "KUBECONFIG": str(control_plane.kubeconfig),
            "HOME": str(tmp_path_factory.mktemp("home")), "TERM": "dumb", "LC_ALL": "C.UTF-8"}


@pytest.fixture(scope="module")
def help_of(prefix):
    """Each verb's --help."""
    binary = prefix / "bin/kubefpga"
    verbs = re.findall(r"^  (\w+(?: \w+)?)  +[A-Z]", command(binary, "--help").stdout, re.MULTILINE)
    assert {"scan", "bitstream info", "fpga_tool"} <= set(verbs)
    return {verb: command(binary, *verb.split(), "--help").stdout for verb in verbs}


def test_uninstall_removes_all_of_it_and_nothing_else(tmp_path):
    where = [f"DESTDIR={tmp_path}/a stage", "PREFIX=/opt/k"]
    make("install", *where)
    make("install", *where)
    other = tmp_path / "a stage/opt/k/bin/kubectl-other"
    other.touch()
    make("uninstall", *where)
    assert [path for path in tmp_path.rglob("*") if not path.is_dir()] == [other]


def test_fpga_tool_is_a_command(env, tmp_path):
    command("kubefpga", "emulate", "card", "--root", tmp_path, "--interface-id", "1" * 32, env=env)
    assert "dfl-port.0" in command("fpga_tool", "--root", tmp_path, "list", env=env).stdout


def test_kubectl_runs_it_as_a_plugin(env):
    examples = REPO / "docs/examples"
    mutated = command("kubectl", "fpga", "mutate", "-f", examples / "pod.yaml",
                      "--mappings", examples / "mappings.yaml", env=env)
    assert workloads.REGION in mutated.stdout
    explained = command("kubectl", "fpga", "explain", "-n", "team", "trainer", env=env)
    assert "no container asks" in explained.stdout
    assert command("kubectl", "fpga", "nonsense", env=env, check=False).returncode == 2


@pytest.mark.parametrize("name", ["kubefpga", "kubectl-fpga", "fpga_tool"])
def test_the_man_page_has_all_of_the_help(env, help_of, name):
    """man finds the page by PATH."""
    shown = command("man", "--warnings=w", name, env={**env, "MANPATH": None, "MANWIDTH": 80})
    assert shown.stderr == ""
    assert max(map(len, shown.stdout.splitlines())) <= 80
    page = "".join(shown.stdout.split())
    for text in help_of.values():
        assert "".join(text.replace("Usage:", "").replace("Flags:", "").split()) in page


def test_every_flag_is_offered(env, help_of):
    for verb, text in help_of.items():
        *lines, directive = command(
            "kubectl_complete-fpga", *verb.split(), "--", env=env).stdout.splitlines()
        assert directive == ":4"
        assert {line.split("\t")[0] for line in lines} == set(
            re.findall(r"^(?:  -.,|     ) (--\S+)", text, re.MULTILINE))


@pytest.mark.parametrize("words, offered", [
    (["bitstream", ""], "info install manifest"),
    (["scan", "-o", ""], "json yaml wide"),
    (["mutate", "-output", ""], "yaml json"),
    (["agent", "--mode", ""], "af region regiondevel dra"),
    (["agent", "--health-listen", ""], ""),
    (["scan", "--nonsense=x"], ""),
    (["nonsense", ""], ""),
    (["drain", ""], "n-0000-05-00.0-0"),
    (["explain", "--context", "nowhere", ""], ""),
])
def test_what_kubectl_is_offered(env, words, offered):
    answer = command("kubectl", "__complete", "fpga", *words, env=env)
    *lines, directive = answer.stdout.splitlines()
    assert directive == ":4" and "kubectl_complete-fpga: line" not in answer.stderr
    assert [line.split("\t")[0] for line in lines] == offered.split()


class Shell:
    """An interactive shell on a terminal."""

    def __init__(self, name, env, cwd):
        self._terminal, theirs = pty.openpty()
        self._process = subprocess.Popen(
            ["setsid", "--ctty", name, {"bash": "--norc", "zsh": "--no-rcs"}[name], "-i"],
            stdin=theirs, stdout=theirs, stderr=theirs, env=env, cwd=cwd)
        os.close(theirs)

    def close(self):
        self._process.kill()
        self._process.wait()
        os.close(self._terminal)

    def run(self, keys):
        """Types a line that ends by printing <<...>>, and returns what is between."""
        screen = bytearray()

        def printed():
            while select.select([self._terminal], [], [], 0)[0]:
                screen.extend(os.read(self._terminal, 4096))
            found = re.search(rb"<<(.*)>>", screen)
            assert found, screen
            return found

        os.write(self._terminal, keys.encode() + b"\n")
        return wait_for(printed)[1].decode()

    def complete(self, line):
        """The line after a tab. Ctrl-A goes to its start."""
        return self.run(f"{line}\t\x01show ")


@pytest.fixture(scope="module", params=START_UP)
def shell(request, env, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cwd")
    (folder / "nlb3 loopback.gbs").touch()
    (folder / "cards.txt").touch()
    (folder / "cards").mkdir()
    (folder / ".start").write_text(START_UP[request.param] + '\nshow() { echo "<<$*>>"; }\n')
    started = Shell(request.param, env, folder)
    try:
        assert started.run("source ./.start && show ready") == "ready"
        yield started
    finally:
        started.close()


@pytest.mark.parametrize("typed, completed", [
    ("kubefpga mut", "kubefpga mutate"),
    ("kubefpga bitstream inf", "kubefpga bitstream info"),
    ("kubefpga bitstream info nl", "kubefpga bitstream info nlb3 loopback.gbs"),
    ("kubefpga mutate --mapp", "kubefpga mutate --mappings"),
    ("kubefpga scan -o w", "kubefpga scan -o wide"),
    ("kubefpga scan --output=j", "kubefpga scan --output=json"),
    ("kubefpga scan --root ca", "kubefpga scan --root cards"),
    ("kubefpga scan nl", "kubefpga scan nl"),
    ("kubefpga program -d 0000:05:00.0-0 --dry", "kubefpga program -d 0000:05:00.0-0 --dry-run"),
    ("kubefpga -n team explain tr", "kubefpga -n team explain trainer"),
    ("fpga_tool -q list-p", "fpga_tool -q list-port"),
    ("kubectl fpga dev", "kubectl fpga devices"),
    ("kubectl fpga devices -n tea", "kubectl fpga devices -n team"),
    ("kubectl fpga explain --namespace=team pod/t",
     "kubectl fpga explain --namespace=team pod/trainer"),
])
def test_a_tab_completes(shell, typed, completed):
    assert shell.complete(typed).rstrip("/") == completed
