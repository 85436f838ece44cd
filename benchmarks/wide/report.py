"""Rows of results, as saved in JSON, and their summary. A ratio above 1 means that ndrange is faster."""

from statistics import geometric_mean

from benchmarks.harness import format_seconds

DIFFERS = "DIFFERS"
KEY = ("device", "kernel", "size", "layout", "interface")
NUMBAS = ("numba", "numba-cuda")
LEAST_RATIO = 0.95


def new_row(task, device):
    row = dict(zip(KEY, (device, task.case.name, task.size, task.layout, task.interface)))
    return row | {"seconds": {}, "faults": {}, "saved": []}


def key(row):
    return tuple(row[part] for part in KEY)


def add_saved_peers(row, saved):
    for name, seconds in saved.get(key(row), {}).items():
        if name != "ndrange" and name not in row["seconds"] | row["faults"]:
            row["seconds"][name] = seconds
            row["saved"].append(name)


def ratios(row):
    ours = row["seconds"].get("ndrange")
    return {name: seconds / ours for name, seconds in row["seconds"].items() if ours and name != "ndrange"}


def against_best(row):
    return min(ratios(row).values(), default=None)


def against_numba(row):
    return next((ratio for name, ratio in ratios(row).items() if name in NUMBAS), None)


def has_failed(row):
    return "ndrange" not in row["seconds"] or any(text.startswith(DIFFERS) for text in row["faults"].values())


def line(row):
    ours, best = row["seconds"].get("ndrange"), against_best(row)
    peers = [f"{name}{'*' * (name in row['saved'])} {ratio:.2f}" for name, ratio in ratios(row).items()]
    start = "{:9}{:15}{:6}{:8}{:8}".format(*key(row))
    figures = f"{format_seconds(ours) if ours else 'failed':>11} {f'{best:.2f}x' if best else '':>7}"
    return f"{start}{figures}  {'  '.join(peers)}".rstrip()


def fault_lines(row):
    return [f"    {name}: {text}" for name, text in row["faults"].items()]


def means(rows):
    parts = []
    for label, ratio in (("Numba", against_numba), ("the best peer", against_best)):
        if known := [value for value in map(ratio, rows) if value]:
            parts.append(f"{geometric_mean(known):.2f}x {label} ({len(known)} rows)")
    return ", ".join(parts) or "no peers"


def summarise(rows):
    print("\nWorst first (the peer's time over ndrange's):")
    for row in sorted(rows, key=lambda row: (not has_failed(row), against_best(row) or float("inf"))):
        print(line(row), *(f"[{name}: {text.split(':')[0]}]" for name, text in row["faults"].items()))
    print("\nGeometric means:")
    for device in dict.fromkeys(row["device"] for row in rows):
        own = [row for row in rows if row["device"] == device]
        behind = sum((against_best(row) or 1) < LEAST_RATIO for row in own)
        print(f"{device} all:   {means(own)}")
        print(f"{device} large: {means([row for row in own if row['size'] == 'large'])}")
        failed = sum(map(has_failed, own))
        partial = sum(bool(set(row["faults"]) - {"ndrange"}) for row in own)
        print(
            f"{device}: of {len(own)} rows, {behind} are below {LEAST_RATIO}x,"
            f" {failed} failed or differ, and {partial} lost a peer"
        )
    if any(row["saved"] for row in rows):
        print(
            "* A saved time from an earlier run, whose result was not compared in this one. For tuning only."
        )
