"""Which shared updates are worth gathering in private bins."""

from typing import Any, NamedTuple

from ndrange.compiler.analysis.body import Body, terms
from ndrange.compiler.analysis.ranges import Ranges
from ndrange.compiler.analysis.sharing import Sharing
from ndrange.compiler.passes.bins import Bins

UPDATES_PER_BIN = 6  # fewer would not repay clearing and merging it


class Candidate(NamedTuple):
    bins: Bins
    start: int
    nbytes: int
    items: int  # that must share the bins, to repay them

    def values(self) -> dict[Any, int]:
        return {("bins_start", self.bins.leaf): self.start, ("bins_bytes", self.bins.leaf): self.nbytes}


def find_candidates(body: Body, ranges: Ranges, sharing: Sharing) -> list[Candidate]:
    found = []
    for buffer in sorted(sharing.combined - sharing.summed):
        updates = body.updates[buffer]
        first, pointer = updates[0].attr, updates[0].args[0].args[0]
        if pointer.op != "param" or any(
            node.args[0].args[0] is not pointer
            or node.attr.element is not first.element
            or not node.attr.aligned
            for node in updates
        ):
            continue
        lows, highs = [], []
        for node in updates:
            reach = [
                (ranges.of(subscript).times(ranges.of(stride).constant or 0)).over(ranges.box)
                for subscript, stride in terms(node.args[0])
            ]
            lows.append(sum(low for low, _ in reach) + node.attr.displacement)
            highs.append(sum(high for _, high in reach) + node.attr.displacement + first.element.size)
        nbytes = max(highs) - min(lows)
        access = first._replace(displacement=0, operator="add" if first.operator == "sub" else first.operator)
        items = UPDATES_PER_BIN * nbytes // first.element.size // len(updates)
        found.append(Candidate(Bins(pointer, access), min(lows), nbytes, items))
    return found
