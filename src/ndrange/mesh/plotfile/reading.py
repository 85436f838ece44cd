"""Reads one level of a plotfile, as whole arrays or onto any layout."""

import itertools
import mmap
import operator
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ndrange.backends import registry
from ndrange.core.box import Box, Point
from ndrange.core.memory import DType
from ndrange.mesh.boxes import Boxes, Pairs, common_cells
from ndrange.mesh.field import Field
from ndrange.mesh.layout import Layout
from ndrange.mesh.plotfile import format
from ndrange.mesh.plotfile.format import PlotfileError
from ndrange.mesh.team import ALONE

Name = str | tuple[str, ...]


class Plotfile(Mapping[str, Any]):
    """The fields of one level, by name. Each is read when it is asked for.

    It has `time`, `step`, `extent`, `levels` (their number), and the level's `domain` and `boxes`.
    """

    def __init__(self, path: Path, level: int, layout: Layout | None, ghosts: Point) -> None:
        self.path, self.level, self.layout, self._ghosts = path, level, layout, ghosts
        self._team = layout.team if layout else ALONE
        self.dtype = np.result_type(*itertools.chain(*self._team.together(self._open))).newbyteorder("=")

    def _open(self) -> set[DType]:
        """Read the headers, and check the sizes of this rank's share of the files. Gives their types."""
        if self.path.is_file():
            raise PlotfileError(f"{self.path} is a file, but a plotfile is the folder that holds a Header")
        self._identity = self._header_identity() if (self.path / "Header").exists() else self.path.stat()
        header = format.read_header(self.path / "Header")
        self.names, self.time, self.extent, self.levels = *header[:3], len(header.levels)
        if not 0 <= self.level < self.levels:
            raise PlotfileError(f"{self.path} has levels 0 to {self.levels - 1}, not {self.level}")
        level = header.levels[self.level]
        self.domain, self.step = level.domain, level.step
        if self.layout and self.layout.domain != self.domain:
            raise PlotfileError(
                f"level {self.level} of {self.path} is on {self.domain}, "
                f"but the layout is on {self.layout.domain}"
            )
        listing = self.path / f"{level.prefix}_H"
        self._folder, self._blocks = listing.parent, format.read_blocks(listing, level, len(self.names))
        if overlap := self._blocks.boxes.first_overlap():
            raise PlotfileError(f"{listing}: {overlap[0]} and {overlap[1]} overlap")
        files = sorted(set(self._blocks.files))[self._team.rank :: self._team.size]
        share = np.flatnonzero(np.isin(self._blocks.files, files)).tolist()
        return {values.dtype for _, values in self._values(share)}

    def _header_identity(self) -> Any:
        status = (self.path / "Header").stat()
        return status.st_ino, status.st_mtime_ns

    @cached_property
    def boxes(self) -> tuple[Box, ...]:
        return tuple(self._blocks.boxes[number] for number in range(len(self._blocks.boxes)))

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __repr__(self) -> str:
        return f"<plotfile {self.path}, level {self.level} at time {self.time}: {', '.join(self.names)}>"

    def __getitem__(self, name: Name) -> Any:
        return self.read(name)

    def read(
        self, name: Name, *, dtype: Any = None, ghosts: Point | None = None, boundary: Any = None
    ) -> Any:
        """A NumPy array of the level's domain, NaN where it has no box; or with a layout, a Field.

        A tuple of names gives components, and so does "u" where the file has u_0, u_1 and so on.
        """
        columns, dtype = self._columns(name), self.dtype if dtype is None else np.dtype(dtype)
        components = None if name in self.names else len(columns)
        if self.layout is None:
            nbytes = self.domain.size * len(columns) * dtype.itemsize
            if nbytes > registry.device("cpu").memory_size:
                raise PlotfileError(
                    f"level {self.level} of {self.path} has {self.domain.shape} cells, "
                    "too many for one array: read it onto a layout of its boxes"
                )
            cells = self._cells(Boxes.of([self.domain]), columns, dtype, may_lack=dtype.kind in "fc")
            return cells.reshape(*self.domain.shape, *[len(columns)] * bool(components))
        ghosts = self._ghosts if ghosts is None else ghosts
        field = Field(self.layout, ghosts, dtype=dtype, components=components, boundary=boundary)
        own = self.layout.all_boxes.taken(self.layout.own)
        self._team.together(lambda: field.unpack(self._cells(own, columns, dtype, may_lack=False)))
        return field

    def _columns(self, name: Name) -> list[int]:
        names = [name] if isinstance(name, str) else list(name)
        if isinstance(name, str) and name not in self.names:
            numbered = format.component_names(name, len(self.names))
            names = list(itertools.takewhile(self.names.__contains__, numbered)) or names
        if not names or not set(names) <= set(self.names):
            raise KeyError(f"{self.path} has no field {name!r}: it has {', '.join(self.names)}")
        return list(map(self.names.index, names))

    def _values(self, numbers: list[int]) -> Iterator[tuple[int, NDArray[Any]]]:
        """Some boxes, file by file, each with a view of its values whose last axis is the field."""
        boxes, ghosts, files, offsets = self._blocks
        valid = tuple(slice(depth, -depth or None) for depth in ghosts)
        for file, group in itertools.groupby(sorted(numbers, key=files.__getitem__), files.__getitem__):
            path = self._folder / file
            if not path.is_file() or not path.stat().st_size:
                raise PlotfileError(f"{path} is missing or empty")
            with path.open("rb") as opened:
                data = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
            for number in group:
                box, offset, count = boxes[number].grow(ghosts), offsets[number], len(self.names)
                line = data[offset : offset + format.MAX_BLOCK_LINE]
                dtype, length = format.read_block_line(line, f"{path} at byte {offset}", box, count)
                end = offset + length + box.size * count * dtype.itemsize
                if end > len(data):
                    raise PlotfileError(
                        f"{path} is truncated: {box} ends at byte {end}, but it has {len(data)}"
                    )
                yield number, np.ndarray((*box.shape, count), dtype, data, offset + length, order="F")[valid]

    def _cells(self, wanted: Boxes, columns: list[int], dtype: DType, may_lack: bool) -> NDArray[Any]:
        """Some boxes end to end, with a column for each field."""
        if self._header_identity() != self._identity:
            raise PlotfileError(f"{self.path} was replaced after it was opened: call read_plotfile again")
        stored = self._blocks.boxes
        targets, sources = stored.meeting(wanted)
        common = common_cells(wanted, stored, Pairs(targets, sources, np.zeros((1, 1), np.int64)))
        is_whole = common.sizes.sum() == wanted.sizes.sum()
        if not is_whole and not may_lack:
            raise PlotfileError(
                f"level {self.level} of {self.path} has no values for some of the cells asked for"
            )
        cells, ends = np.empty((wanted.sizes.sum(), len(columns)), dtype), np.cumsum(wanted.sizes)
        if not is_whole:
            cells.fill(np.nan)
        overlaps: dict[int, list[int]] = {}
        for at, source in enumerate(sources.tolist()):
            overlaps.setdefault(source, []).append(at)
        for source, values in self._values(list(overlaps)):
            for at in overlaps[source]:
                box, end = wanted[targets[at]], ends[targets[at]]
                target = cells[end - box.size : end].reshape(*box.shape, -1)[_slices(common[at], box)]
                for position, column in enumerate(columns):
                    target[..., position] = values[..., column][_slices(common[at], stored[source])]
        return cells


def _slices(part: Box, whole: Box) -> tuple[slice, ...]:
    return tuple(slice(lo - start, hi - start) for lo, hi, start in zip(part.lo, part.hi, whole.lo))


def read_plotfile(
    path: str | os.PathLike[str], level: int = 0, *, layout: Layout | None = None, ghosts: Point = 0
) -> Plotfile:
    """Open one level of an AMReX plotfile. With a layout, every rank calls this and names give Fields."""
    return Plotfile(Path(path).absolute(), operator.index(level), layout, ghosts)
