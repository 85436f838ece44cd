"""Finds two items that reach one element with nothing to order them."""

from typing import Any, NamedTuple

from ndrange.core.errors import Location

READ, WRITE, UPDATE, ATOMIC = "reads", "writes", "updates", "atomically updates"
# A plain read may watch what nd.atomic changes, as a compare-and-exchange loop does.
_CONFLICTS = {
    READ: (WRITE, UPDATE),
    WRITE: (WRITE, UPDATE, ATOMIC, READ),
    UPDATE: (WRITE, READ),
    ATOMIC: (WRITE,),
}


class RaceError(RuntimeError):
    """The debug device saw one item write what another reads or writes."""


class Access(NamedTuple):
    kind: str
    item: tuple[int, ...]
    group: tuple[int, ...]  # outside nd.Groups, each item is a group of its own
    barriers: int  # that the group had passed
    where: Location
    stored: bytes | None = None

    def races_with(self, other: "Access") -> bool:
        unordered = self.item != other.item and (self.group != other.group or self.barriers == other.barriers)
        return unordered and (self.stored is None or self.stored != other.stored)


def item_name(item: tuple[int, ...]) -> str:
    return f"item {item[0] if len(item) == 1 else item}"


class History:
    """Items take turns, so three accesses of each kind stand for all: the first, and the last two items'."""

    def __init__(self) -> None:
        self._seen: dict[tuple[int, str], list[Access]] = {}

    def note(self, address: int, access: Access) -> Access | None:
        """Gives an earlier access that races with this one."""
        for kind in _CONFLICTS[access.kind]:
            for earlier in self._seen.get((address, kind), ()):
                if access.races_with(earlier):
                    return earlier
        seen = self._seen.setdefault((address, access.kind), [])
        if len(seen) > 1 and seen[-1].item == access.item:
            seen.pop()
        seen[1:] = *seen[1:][-1:], access
        return None


def report(access: Access, earlier: Access, element: Any) -> RaceError:
    lines = "".join(where.quote() for where in dict.fromkeys([access.where, earlier.where]))
    advice = (
        "put nd.group.barrier() between them"
        if access.group == earlier.group
        else "write to another array, or use += or nd.atomic for every access"
    )
    return RaceError(
        f"{access.where}: a race: {item_name(access.item)} {access.kind} {element}, which "
        f"{item_name(earlier.item)} {earlier.kind} at {earlier.where}: {advice}{lines}"
    )
