"""The one walk that all engines share: iterative, linear in edges and safe on cycles."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Walk(Generic[T]):
    """Breadth-first from `starts`. A state is visited once for each `key`, by a shortest path."""

    def __init__(
        self,
        starts: Iterable[T],
        step: Callable[[T], Iterable[T]],
        key: Callable[[T], Hashable] = lambda state: state,
    ) -> None:
        self._key = key
        self._reached_from: dict[Hashable, T | None] = {}
        self.visited: list[T] = []
        queue: deque[tuple[T | None, Iterable[T]]] = deque([(None, starts)])
        while queue:
            previous, states = queue.popleft()
            for state in states:
                if key(state) not in self._reached_from:
                    self._reached_from[key(state)] = previous
                    self.visited.append(state)
                    queue.append((state, step(state)))

    def __contains__(self, state: T) -> bool:
        return self._key(state) in self._reached_from

    def back_from(self, state: T) -> Iterator[T]:
        """`state`, then each state before it, back to a start."""
        current: T | None = state
        while current is not None:
            yield current
            current = self._reached_from[self._key(current)]


def without_loops(path: Iterable[T]) -> tuple[T, ...]:
    """A walk that follows columns can pass an asset twice. This is the same way, without the detour."""
    kept: dict[T, None] = {}
    for node in path:
        while node in kept:
            kept.popitem()
        kept[node] = None
    return tuple(kept)


def components(nodes: Iterable[T], step: Callable[[T], Iterable[T]]) -> list[list[T]]:
    """Strongly connected components. Each comes after every component that it reaches."""
    search = _Tarjan(step)
    for node in nodes:
        if node not in search.index:
            search.explore(node)
    return search.components


class _Tarjan(Generic[T]):
    """Tarjan's algorithm without recursion, since lineage can be deeper than Python's stack."""

    def __init__(self, step: Callable[[T], Iterable[T]]) -> None:
        self.step = step
        self.components: list[list[T]] = []
        # The order in which the nodes were reached.
        self.index: dict[T, int] = {}
        # The nodes that are in no component yet, and the lowest index that each is known to reach.
        self.stack: list[T] = []
        self.low: dict[T, int] = {}
        # The current path: each node, the neighbours that it has left, and its place in `stack`.
        self.path: list[tuple[T, Iterator[T], int]] = []

    def explore(self, root: T) -> None:
        self._enter(root)
        while self.path:
            node, neighbours, _ = self.path[-1]
            for neighbour in neighbours:
                if neighbour not in self.index:
                    self._enter(neighbour)
                    break
                if neighbour in self.low:
                    self.low[node] = min(self.low[node], self.index[neighbour])
            else:
                self._leave()

    def _enter(self, node: T) -> None:
        self.index[node] = len(self.index)
        self.low[node] = self.index[node]
        self.path.append((node, iter(self.step(node)), len(self.stack)))
        self.stack.append(node)

    def _leave(self) -> None:
        node, _, place = self.path.pop()
        if self.path:
            previous = self.path[-1][0]
            self.low[previous] = min(self.low[previous], self.low[node])
        if self.low[node] == self.index[node]:
            component = self.stack[place:]
            del self.stack[place:]
            for member in component:
                del self.low[member]
            self.components.append(component)
