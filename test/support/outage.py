"""An agent whose way to the API server fails, and the pauses that a daemon's watches then take."""

from support.authority import new_authority
from support.claiming import write_kubeconfig
from support.fault_proxy import FaultProxy, refusal
from support.waiting import wait_for

FIRST_PAUSE_MS = 800
ON_THE_WAY = ("fpgadevices", "pods")


def pauses(daemon, resource):
    """Without their jitter. The daemon needs --log-level debug."""
    return [each["at_least_ms"] for each in daemon.logs("backing off", resource=resource)]


def begin_outage(proxy, status=503):
    proxy.rule = lambda request: refusal(status, "away")
    proxy.cut()


def check_that_a_pod_ends_the_backoff(rig, folder, token, run_pod):
    """`run_pod` starts one that asks for an FPGA. Returns it, once it has ended."""
    authority = new_authority(folder)
    with FaultProxy(rig.api, authority.issue()) as proxy:
        kubeconfig = write_kubeconfig(folder / "proxied", rig.api, token,
                                      f"https://127.0.0.1:{proxy.port}", authority.cert)
        rig.agent_flags += ["--kubeconfig", kubeconfig, "--log-level", "debug"]
        rig.start()
        agent = rig.agent

        begin_outage(proxy)
        wait_for(lambda: all(4 * FIRST_PAUSE_MS in pauses(agent, each) for each in ON_THE_WAY))
        earlier = {each: len(pauses(agent, each)) for each in ON_THE_WAY}
        pod = run_pod()
        agent.wait_log("backoff cut short")
        wait_for(lambda: all(pauses(agent, each)[count:].count(FIRST_PAUSE_MS) >= 2
                             for each, count in earlier.items()))
        proxy.heal()
        pod.nudge()  # on a slow machine, kubelet's call may have run out by now
        pod.wait_phase("Succeeded")

        # Nobody waits any more.
        count = len(pauses(agent, "fpgadevices"))
        begin_outage(proxy)
        wait_for(lambda: max(pauses(agent, "fpgadevices")[count:], default=0) > FIRST_PAUSE_MS)
        agent.stop()
    rig.agent_flags = rig.agent_flags[:-4]
    rig.start_agent()
    return pod
