from hypothesis import given
from hypothesis import strategies as st

from lineage.core.walk import Walk, components

graphs = st.lists(st.lists(st.integers(0, 7), max_size=3), min_size=8, max_size=8)


def reachable(graph, start):
    found = {start}
    for _ in graph:
        found |= {other for node in found for other in graph[node]}
    return found


@given(graphs)
def test_visits_everything_reachable_once_by_a_real_path(graph):
    walk = Walk([0], graph.__getitem__)
    assert sorted(walk.visited) == sorted(reachable(graph, 0))
    for node in walk.visited:
        path = list(walk.back_from(node))
        assert path[-1] == 0
        assert all(path[index] in graph[path[index + 1]] for index in range(len(path) - 1))


@given(graphs)
def test_components_are_the_sets_that_reach_each_other_and_come_after_what_they_reach(graph):
    earlier = set()
    for group in components(range(8), graph.__getitem__):
        reached = reachable(graph, group[0])
        assert set(group) == {node for node in reached if group[0] in reachable(graph, node)}
        earlier.update(group)
        assert reached <= earlier
    assert earlier == set(range(8))
