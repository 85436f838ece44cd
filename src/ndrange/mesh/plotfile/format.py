"""The text of a plotfile: its Header, each level's list of boxes, and the line before each box's values."""

import contextlib
import math
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ndrange.core.box import Box
from ndrange.core.memory import DType
from ndrange.mesh.boxes import Boxes
from ndrange.mesh.layout import MAX_INDEX

T = TypeVar("T")

VERSION = "HyperCLaw-V1.1"
MAX_BLOCK_LINE = 512  # bytes

# A number's bit fields, then the significance of its bytes.
_DTYPES: dict[str, DType] = {
    "((8, (64 11 52 0 1 12 0 1023)),(8, (8 7 6 5 4 3 2 1)))": np.dtype("<f8"),
    "((8, (64 11 52 0 1 12 0 1023)),(8, (1 2 3 4 5 6 7 8)))": np.dtype(">f8"),
    "((8, (32 8 23 0 1 9 0 127)),(4, (4 3 2 1)))": np.dtype("<f4"),
    "((8, (32 8 23 0 1 9 0 127)),(4, (1 2 3 4)))": np.dtype(">f4"),
}
_DESCRIPTORS = {dtype: text for text, dtype in _DTYPES.items()}
_BOX = re.compile(r"\(\(([-\d, ]+)\)\s*\(([-\d, ]+)\)\s*\(([\d, ]+)\)\)")


class PlotfileError(ValueError):
    """A plotfile is damaged or unsupported, or the format cannot hold what was to be written."""


class Level(NamedTuple):
    domain: Box
    step: int
    boxes: int
    prefix: str  # of its files, such as Level_0/Cell


class Header(NamedTuple):
    names: tuple[str, ...]
    time: float
    extent: tuple[tuple[float, ...], tuple[float, ...]]
    levels: tuple[Level, ...]


class Blocks(NamedTuple):
    """Where the values of a level's boxes are."""

    boxes: Boxes
    ghosts: tuple[int, ...]  # stored around each
    files: list[str]
    offsets: list[int]


def component_names(name: str, components: int) -> list[str]:
    return [f"{name}_{number}" for number in range(components)]


# ---- writing


def _row(values: Iterable[Any], separator: str = " ") -> str:
    return separator.join(map(str, values))


def _box_text(box: Box) -> str:
    """The corners are both inclusive, and the zeros say that values are at cell centres."""
    return f"(({_row(box.lo, ',')}) ({_row((hi - 1 for hi in box.hi), ',')}) ({_row('0' * box.ndim, ',')}))"


def block_line(dtype: DType, box: Box, components: int) -> bytes:
    return f"FAB {_DESCRIPTORS[dtype]}{_box_text(box)} {components}\n".encode()


def header_lines(header: Header, boxes: Boxes) -> Iterator[Any]:
    ((domain, step, count, prefix),), (low, high) = header.levels, header.extent
    spacing = [(end - start) / cells for start, end, cells in zip(low, high, domain.shape)]
    yield from (VERSION, len(header.names), *header.names, domain.ndim, header.time, 0, _row(low), _row(high))
    yield from ("", _box_text(domain), step, _row(spacing), 0, 0, _row((0, count, header.time)), step)
    edges = (np.stack([boxes.lo.T, boxes.hi.T], axis=1) - domain.lo) * spacing + low
    yield from map(_row, edges.transpose(0, 2, 1).reshape(-1, 2).tolist())
    yield prefix


def blocks_lines(blocks: Blocks, minima: NDArray[Any], maxima: NDArray[Any]) -> Iterator[Any]:
    count, components = minima.shape
    yield from (1, 1, components, 0, f"({count} 0")
    yield from (_box_text(blocks.boxes[number]) for number in range(count))
    yield from (")", count)
    yield from (f"FabOnDisk: {file} {offset}" for file, offset in zip(blocks.files, blocks.offsets))
    for table in (minima, maxima):
        yield from ("", f"{count},{components}")
        yield from ("".join(f"{value:.16e}," for value in row) for row in table.tolist())


# ---- reading


class _Lines:
    """The lines of a text file that are not blank, with errors that say which is wrong."""

    def __init__(self, path: Path, lines: Iterable[str]) -> None:
        self.path = path
        self.lines = ((number, text) for number, line in enumerate(lines, 1) if (text := line.strip()))

    def take(self, what: str, parse: Callable[[str], T]) -> T:
        number, text = next(self.lines, (0, ""))
        if not number:
            raise PlotfileError(f"{self.path} is truncated: it ends where {what} should be")
        try:
            return parse(text)
        except ValueError as error:
            reason = f": {error}" if isinstance(error, PlotfileError) else ""
            raise PlotfileError(f"{self.path}:{number}: expected {what}, not {text[:80]!r}{reason}") from None

    def integer(self, what: str, least: int = 0, most: int = 2**62) -> int:
        return self.take(what, lambda text: _within(int(text), least, most))

    def numbers(self, what: str, count: int, cls: Callable[[str], T]) -> tuple[T, ...]:
        return self.take(what, lambda text: _exactly(count, map(cls, text.split())))


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[_Lines]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield _Lines(path, file)
    except (FileNotFoundError, IsADirectoryError):
        raise PlotfileError(f"{path} is missing") from None
    except UnicodeDecodeError:
        raise PlotfileError(f"{path} is not UTF-8 text") from None


def _within(value: int, least: int, most: int) -> int:
    if not least <= value <= most:
        raise ValueError
    return value


def _exactly(count: int, values: Iterable[T]) -> tuple[T, ...]:
    found = tuple(values)
    _within(len(found), count, count)
    return found


def _relative(name: str) -> str:
    if PurePath(name).is_absolute() or ".." in PurePath(name).parts or "\0" in name:
        raise PlotfileError("it lies outside the plotfile")
    return name


def _boxes_in(text: str, ndim: int) -> Iterator[Box]:
    for groups in _BOX.findall(text):
        lo, hi, centring = (_exactly(ndim, map(int, group.split(","))) for group in groups)
        if any(centring):
            raise PlotfileError("only values at cell centres are supported")
        box = Box(lo, [last + 1 for last in hi])
        if not 0 < box.size <= 2**60 or max(map(abs, lo + hi)) > MAX_INDEX:
            raise PlotfileError("the box is empty or impossibly large")
        yield box


def read_header(path: Path) -> Header:
    with _reading(path) as lines:
        lines.take("the format's name", str)
        count = lines.integer("the number of fields", 1)
        names = tuple(lines.take(f"the name of field {at + 1} of {count}", str) for at in range(count))
        ndim = lines.integer("the number of axes, 1 to 3", 1, 3)
        time, levels = lines.take("the time", float), lines.integer("the finest level") + 1
        low, high = (lines.numbers(f"the domain's {side} corner", ndim, float) for side in ("low", "high"))

        def domains_or_ratios(text: str) -> tuple[Box, ...]:
            is_ratios = all(map(str.isdigit, text.split()))
            return () if is_ratios else _exactly(levels, _boxes_in(text, ndim))

        what = f"the domains of {levels} levels"
        domains = lines.take(what, domains_or_ratios) or lines.take(
            what, lambda t: _exactly(levels, _boxes_in(t, ndim))
        )
        steps = lines.numbers("each level's step", levels, int)
        for number, domain in enumerate(domains):
            spacing = lines.numbers("a cell's size", ndim, float)
            spans = zip(spacing, domain.shape, low, high)
            if not all(
                math.isclose(size * cells, end - start, rel_tol=1e-3) for size, cells, start, end in spans
            ):
                raise PlotfileError(
                    f"{path}: level {number} has {domain.shape} cells of size {spacing}, "
                    f"which do not span the domain from {low} to {high}"
                )
        lines.integer("the coordinate system")
        lines.integer("a boundary width of 0", 0, 0)
        found = []
        for number, (domain, step) in enumerate(zip(domains, steps)):
            boxes = lines.take(
                f"level {number}, its boxes and time", lambda t: int(_exactly(3, t.split())[1])
            )
            lines.integer("the level's step", -1)
            for at in range(boxes * ndim):
                lines.numbers(f"the edges of box {at // ndim + 1} of {boxes}", 2, float)
            found.append(Level(domain, step, boxes, lines.take("the name of the level's files", _relative)))
    return Header(names, time, (low, high), tuple(found))


def read_blocks(path: Path, level: Level, components: int) -> Blocks:
    ndim, count = level.domain.ndim, level.boxes

    def ghosts(text: str) -> tuple[int, ...]:
        depths = [_within(int(part), 0, MAX_INDEX) for part in text.strip("()").split(",")]
        return _exactly(ndim, depths * ndim if len(depths) == 1 else depths)

    def box(text: str) -> Box:
        (found,) = _boxes_in(text, ndim)
        if found & level.domain != found:
            raise PlotfileError(f"it is not inside the level's domain {level.domain}")
        return found

    def place(text: str) -> tuple[str, int]:
        _, file, offset = text.split()
        return _relative(file), _within(int(offset), 0, 2**62)

    with _reading(path) as lines:
        lines.integer("version 1 (AMReX's vismf.headerversion; no other is supported)", 1, 1)
        lines.integer("how it was written")
        lines.integer(f"the Header's {components} fields", components, components)
        depths = lines.take("the depth of ghosts", ghosts)
        lines.take(
            f"the Header's {count} boxes", lambda t: _within(int(t.split()[0][1:]), max(count, 1), count)
        )
        boxes = [lines.take("a box", box) for _ in range(count)]
        lines.take("the end of the boxes", lambda text: text.index(")", 0, 1))
        lines.integer(f"a count of {count}", count, count)
        files, offsets = zip(*(lines.take("a file and an offset", place) for _ in range(count)))
        for what in ("minima", "maxima"):  # unused, but they show that the file is whole
            lines.take(f"the size of the table of {what}", str)
            for _ in range(count):
                lines.take(f"a row of {what}", lambda text: _within(text.count(","), components, components))
    return Blocks(Boxes.of(boxes), depths, list(files), list(offsets))


def read_block_line(data: bytes, where: str, box: Box, components: int) -> tuple[DType, int]:
    """The type of a box's values, and the length of the line before them, given the bytes at its offset."""
    line, newline, _ = data.partition(b"\n")
    for descriptor, dtype in _DTYPES.items():
        if newline and line.startswith(f"FAB {descriptor}".encode()):
            if line + newline != block_line(dtype, box, components):
                stated = line[4 + len(descriptor) :].decode(errors="replace")
                raise PlotfileError(
                    f"{where} holds {stated!r}, but the headers say '{_box_text(box)} {components}'"
                )
            return dtype, len(line) + 1
    raise PlotfileError(
        f"{where} should start the IEEE values of {box}, but is truncated or holds {line[:60]!r}"
    )
