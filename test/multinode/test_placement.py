"""Which node a pod goes to, and what it finds there."""

from support import workloads
from support.multinode import FUNCTIONS, node_of
from support.waiting import wait_for


def test_more_pods_than_cards_each_read_their_function_on_either_interface(team, nodes, node3):
    asked = [(name, team.run(name)) for _ in range(3) for name in FUNCTIONS]

    for name, pod in asked:
        assert pod.result() == [FUNCTIONS[name]]
    assert {node_of(pod) for name, pod in asked if name == "rare"} == {node3.name}
    assert {node_of(pod) for name, pod in asked if name != "rare"} == {node.name for node in nodes}


def test_pods_go_to_the_node_that_holds_their_function(team, nodes):
    homes = dict(zip(workloads.FUNCTIONS, nodes))

    def run_each_function(at_home):
        pods = {name: team.run(name, on=home if at_home else None) for name, home in homes.items()}
        for name, pod in pods.items():
            assert pod.result() == [FUNCTIONS[name]]
        return {name: node_of(pod) for name, pod in pods.items()}

    def wait_warm():
        nodes[0].wait_released()
        for name, home in homes.items():
            label = workloads.warm_label(FUNCTIONS[name])
            wait_for(lambda: label in home.get()["metadata"]["labels"])

    placed = run_each_function(at_home=True)
    loads = [node.load_count() for node in nodes]

    for _ in range(2):
        wait_warm()
        assert run_each_function(at_home=False) == placed
    assert [node.load_count() for node in nodes] == loads
