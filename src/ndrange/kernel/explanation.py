"""What `launch.explain` gives."""

from dataclasses import dataclass, field

from ndrange.core.box import Box
from ndrange.kernel.binding import Binding
from ndrange.kernel.call import Call


@dataclass(frozen=True)
class Explanation:
    """The plan of a launch. Per-axis figures are in the space's order."""

    kernel: str
    space: str
    device: str
    launches: int = 0
    group_size: tuple[int, ...] = ()
    kernel_max_group_size: int = 0
    items_per_thread: tuple[int, ...] = ()  # on the CPU, the items of one vector
    index_bits: int = 64
    argument_bytes: int = 0
    staged: bool = False
    atomic_lines: tuple[int, ...] = ()
    checked_lines: tuple[int, ...] = ()
    interior: Box | None = None  # where items skip the checks and edge tests that can be settled
    fused_steps: int = 1  # that `iterate` would take in each pass over memory
    not_fused: str = ""  # why that is 1
    source: str = field(default="", repr=False)

    def __str__(self) -> str:
        shown = {
            name: value
            for name, value in vars(self).items()
            if name not in ("kernel", "space", "device", "source")
        }
        rows = (f"  {name:<22} {'none' if value in ((), '') else value}" for name, value in shown.items())
        return "\n".join([f"{self.kernel}{self.space} on {self.device}", *rows])


def _fusion(made: Call) -> tuple[int, str]:
    from ndrange.compiler.analysis.stencil import NotFusable
    from ndrange.kernel.fusion import plan_fusion

    try:
        return plan_fusion(made.analysis).depth, ""
    except NotFusable as reason:
        return 1, str(reason)


def explain(name: str, binding: Binding, made: Call | None) -> Explanation:
    space, device = binding.space, binding.device.name
    if made is None:
        return Explanation(name, repr(space), device, group_size=(1,) * len(space.shape))
    schedule = made.plan.schedule
    return Explanation(
        name,
        repr(space),
        device,
        made.split.launches,
        space.form.group.size if space.form.group else (1,) * (len(space.shape) - 1) + made.group_shape[:1],
        made.kernel_limit,
        schedule.tile,
        made.plan.index_bits,
        made.argument_bytes,
        made.passing.staged,
        made.variant.atomic_lines,
        made.variant.checked_lines,
        made.regions.interior,
        *_fusion(made),
        made.binary.source,
    )
