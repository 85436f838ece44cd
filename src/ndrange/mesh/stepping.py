"""Time steps on fields, with no more ghost exchange than the kernel needs, and that hidden behind work."""

import operator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ndrange.compiler.analysis.ranges import Ranges
from ndrange.compiler.frontend import kinds
from ndrange.kernel.binding import Binding
from ndrange.mesh.field import Field
from ndrange.mesh.footprint import Footprint, Irregular, find_footprint
from ndrange.mesh.layout import Layout

if TYPE_CHECKING:
    from ndrange.mesh.launch import MeshLaunch, Part

_MAX_STEPS_PER_EXCHANGE = 8
# Costs, in the time that one core takes over a cell of a light stencil.
_GHOST_COST = 3
_GROWN_CELL_COST = 1.15  # its row is no longer aligned
_LAUNCH_COST, _MESSAGES_COST, _ANALYSIS_COST = 4_000, 50_000, 5_000_000


class Rhythm(NamedTuple):
    steps: int  # for each exchange
    reach: tuple[int, ...] | None  # the layers of ghosts that a step reads, if known
    obstacle: str  # why `steps` is 1


_PLAIN = Rhythm(1, None, "")


def choose_rhythm(launch: "MeshLaunch", args: tuple[Any, ...], binding: Binding, ranges: Ranges) -> Rhythm:
    layout = launch.layout
    if len(launch.names) < 2 or [type(arg) for arg in args[:2]] != [Field, Field] or any(launch.growth):
        return Rhythm(1, None, "the launch is not from one field to another over the valid cells")
    new, old = args[:2]
    if (new.ghosts, new.dtype, new.components) != (old.ghosts, old.dtype, old.components):
        return Rhythm(1, None, "the two fields differ in their ghosts, dtype or components")
    try:
        footprint = find_footprint(binding, ranges, launch.names, new, old)
    except Irregular as reason:
        return Rhythm(1, None, str(reason))
    reach, obstacle = footprint.reach, footprint.obstacle
    deepest = min((depth // cells for depth, cells in zip(old.ghosts, reach) if cells), default=1)
    if deepest < 2:
        obstacle = obstacle or "the ghosts are not twice as deep as the stencil"
    if layout.size != layout.domain.size:
        obstacle = obstacle or "the boxes do not cover the domain"
    walled = (axis for axis, wraps in enumerate(layout.periodic) if not wraps)
    if not all(all(field.walls.get(axis, [None])) for axis in walled for field in (new, old)):
        obstacle = obstacle or "a wall has no boundary condition"
    if obstacle:
        return Rhythm(1, reach, obstacle)
    costs = _costs(layout, footprint, min(deepest, _MAX_STEPS_PER_EXCHANGE))
    steps = 1 + int(np.argmin(costs))
    return Rhythm(steps, reach, "computing ghost cells would cost more than exchanging them" * (steps == 1))


def _cells(layout: Layout, growth: tuple[int, ...]) -> float:
    """Of an average rank's boxes, so that all ranks get one figure."""
    total = layout.remember(("cells", growth), lambda: int(layout.all_boxes.grown(growth).sizes.sum()))
    return total / layout.team.size


def _exchange_cost(layout: Layout, width: tuple[int, ...]) -> float:
    ghosts = _cells(layout, width) - layout.size / layout.team.size
    return (_LAUNCH_COST + _MESSAGES_COST * (layout.team.size > 1)) * layout.cores + _GHOST_COST * ghosts


def _costs(layout: Layout, footprint: Footprint, deepest: int) -> list[float]:
    """Of a step, with an exchange every 1, 2, ... steps."""
    cells = [_cells(layout, _times(footprint.reach, steps)) for steps in range(deepest)]
    return [
        (
            _exchange_cost(layout, _times(footprint.reach, steps))
            + footprint.work * (cells[0] + _GROWN_CELL_COST * sum(cells[1:steps]))
        )
        / steps
        for steps in range(1, deepest + 1)
    ]


def _times(reach: tuple[int, ...], steps: int) -> tuple[int, ...]:
    return tuple(cells * steps for cells in reach)


class _ExchangingStep:
    """Fills some layers of a field's ghosts and launches. Boxes that wait for no message run meanwhile."""

    def __init__(self, launch: "MeshLaunch", old: Field, width: tuple[int, ...]) -> None:
        self.launch, self.transfer = launch, old.exchange(width)
        self.early: list[Part] = []
        self.late = launch.parts
        early = late = None
        if self.transfer.team:
            counts, early, late = self.transfer.independent_slots
            if len(early):
                self.early, self.late = launch.split(counts)
        self.early_walls = old.wall_plan(width, early) if self.early else None
        self.late_walls = old.wall_plan(width, late if self.early else None)

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        planes, walls = args[1].planes, args[1].walls
        requests = self.transfer.start(planes, planes)
        try:
            if self.early_walls:
                self.early_walls.fill(planes, walls)
                self.launch.run(self.early, args, kwargs)
        finally:  # no message is left in flight if the kernel raises
            self.transfer.finish(planes, requests)
        self.late_walls.fill(planes, walls)
        self.launch.run(self.late, args, kwargs)


def _agreed_rhythm(launch: "MeshLaunch", steps: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Rhythm:
    layout, ghosts = launch.layout, args[1].ghosts
    if max(ghosts) < 2 or launch.device.kind == "debug":
        return _PLAIN
    # About half of each exchange can be saved, which must pay for finding out how.
    if (steps - 1) * _exchange_cost(layout, ghosts) / 2 < _ANALYSIS_COST * layout.cores:
        return _PLAIN
    rhythms = layout.team.together(lambda: choose_rhythm(launch, args, *launch.probe(args, kwargs)))
    return min(rhythms) if len({rhythm.reach for rhythm in rhythms}) == 1 else _PLAIN


def iterate(
    launch: "MeshLaunch", steps: int, new: Any, old: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, Any]:
    if operator.index(steps) < 0:
        raise ValueError(f"the number of steps cannot be negative ({steps})")
    rhythm, layout = _PLAIN, launch.layout
    if are_fields := all(type(x) is Field and x.layout.signature == layout.signature for x in (new, old)):
        rhythm = _agreed_rhythm(launch, steps, (new, old, *args), kwargs)
    if not are_fields or (rhythm.reach is None and layout.team.size == 1):
        for _ in range(steps):
            for field in _fields_in(old):
                field.fill_ghosts()
            launch.run(launch.parts, (new, old, *args), kwargs)
            new, old = old, new
        return new, old
    period, reach, _ = rhythm
    widths = [_times(reach, left) for left in range(period + 1)] if reach else []
    launches = [launch.varied(growth, launch.device) for growth in widths[:-1]]
    exchanging: dict[tuple[int, int], _ExchangingStep] = {}
    for first in range(0, steps, period):
        count = min(period, steps - first)
        # Each step also computes the ghost cells that the steps after it will read.
        for left in range(count, 0, -1):
            width, grown = (widths[left], launches[left - 1]) if reach else (old.ghosts, launch)
            if left == count:
                if (id(old), count) not in exchanging:
                    exchanging[id(old), count] = _ExchangingStep(grown, old, width)
                exchanging[id(old), count]((new, old, *args), kwargs)
            else:
                old.fill_walls(width)
                grown.run(grown.parts, (new, old, *args), kwargs)
            new, old = old, new
    return new, old


def _fields_in(value: Any) -> list[Field]:
    if isinstance(value, Field):
        return [value]
    members = kinds.members(value)
    return [field for member in members[1] for field in _fields_in(member)] if members else []
