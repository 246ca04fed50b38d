"""What staging and loading a large file add to the agent's memory."""

import gzip
import re
import threading
from pathlib import Path

from support import bitstreams, workloads
from support.cards import INTERFACE, NLB3
from support.delivery import Build, Declaration
from support.file_server import FileServer
from support.node_rig import running_node
from support.registry import Registry, push

MIB = 1 << 20
FILE_MIB = 400
SAMPLE_SECONDS = 0.002


def anonymous_mib(daemon):
    """With shared memory, which the kernel cannot drop either."""
    status = Path(f"/proc/{daemon.pid}/status").read_text()
    return sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status))) / 1024


def peak_mib(daemon, action):
    """The kernel keeps no peak of it, so it is sampled."""
    samples, done = [anonymous_mib(daemon)], threading.Event()

    def sample():
        while not done.wait(SAMPLE_SECONDS):
            samples.append(anonymous_mib(daemon))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        action()
    finally:
        done.set()
        sampler.join()
    return max(samples)


def large_gbs():
    return Build(INTERFACE, size=FILE_MIB * MIB)


def large_aocx():
    """Stored without compression, so that both it and the GBS inside have the size."""
    inner = {".acl.gbs.gz": gzip.compress(large_gbs().data, compresslevel=0)}
    return Build(INTERFACE, bitstreams.HASH, bitstreams.aocx(inner=inner))


def measure(rig, team, name, build, url):
    def stage():
        declared = Declaration(rig.api, build, url)
        rig.agent.wait_log("staging bitstream", bitstream=declared.name, state="Ready")

    def load():
        rig.run_once(team, build.afu_id).wait_phase("Succeeded")

    rig.api.create(workloads.function_mapping(build.afu_id, build.afu_id), team)
    # One baseline for both, since an idle card may try the build as soon as it is staged.
    loads, before = rig.load_count(), anonymous_mib(rig.agent)
    staging, loading = (peak_mib(rig.agent, action) - before for action in (stage, load))
    assert rig.load_count() > loads
    print(f"|{name}|{staging:.1f} MiB|{loading:.1f} MiB|", flush=True)


def bench():
    print(f"|Anonymous memory added, for {FILE_MIB} MiB|By staging|By loading|\n|-|-|-|")
    gbs, aocx = large_gbs(), large_aocx()
    with running_node() as rig, FileServer() as server, Registry(rig.cluster.dir) as registry:
        rig.start()
        team = rig.make_team()
        assert rig.run_once(team, NLB3).result() == [NLB3]
        artifact = push(registry, {"top.gbs": gbs.data})
        measure(rig, team, "A GBS from a registry", gbs, registry.url(artifact))
        measure(rig, team, "An AOCX from a web server", aocx, server.serve("/file", aocx.data))
        print(f"\nAfterwards the agent has {anonymous_mib(rig.agent):.1f} MiB of it.")
