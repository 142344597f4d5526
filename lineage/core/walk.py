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
    """Strongly connected components (Tarjan). Each comes after every component that it reaches."""
    index: dict[T, int] = {}
    low: dict[T, int] = {}
    stack: list[T] = []
    found: list[list[T]] = []
    for root in nodes:
        if root in index:
            continue
        index[root] = low[root] = len(index)
        frames = [(root, iter(step(root)), len(stack))]
        stack.append(root)
        while frames:
            node, following, height = frames[-1]
            for other in following:
                if other not in index:
                    index[other] = low[other] = len(index)
                    frames.append((other, iter(step(other)), len(stack)))
                    stack.append(other)
                    break
                if other in low:
                    low[node] = min(low[node], index[other])
            else:
                frames.pop()
                if frames:
                    low[frames[-1][0]] = min(low[frames[-1][0]], low[node])
                if low[node] == index[node]:
                    found.append(stack[height:])
                    del stack[height:]
                    for member in found[-1]:
                        del low[member]
    return found
