"""What staging adds to a launch: python -m benchmarks.staging [rows] [--device NAME]."""

import sys
from functools import partial

import ndrange as nd
from benchmarks.harness import Row, Trial, argument_parser, median_seconds, run_rows


@nd.kernel
def pick(i, out, values):
    out[i] = values[i]


@nd.kernel
def scale(i, out, x, y, z):
    out[i] = x * y + z


def seconds(device, kernel, *values):
    out = nd.zeros(2, device=device)
    launch = kernel[2].on(device)
    return median_seconds(Trial(lambda: launch(out, *values), device.synchronize, None))


def rows(device):
    def entries(kernel, *values):
        forms = {"staged": device.restricted(max_parameter_size=8)}
        if not kernel[2].on(device).explain(nd.zeros(2, device=device), *values).staged:
            forms["with the launch"] = device
        return {label: partial(seconds, form, kernel, *values) for label, form in forms.items()}

    yield Row("scalars", entries(scale, 1.0, 2.0, 3.0), {})
    for kilobytes in (6, 30, 40, 100):
        yield Row(f"{kilobytes}-KB", entries(pick, (0.5,) * (128 * kilobytes)), {})


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("--device", default="cuda:0")
    options = parser.parse_args()
    sys.exit(run_rows(list(rows(nd.device(options.device))), options))
