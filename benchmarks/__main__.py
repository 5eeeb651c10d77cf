"""Measures each path beside its peer. A whole run rewrites the table and chart in docs/."""

import argparse
import re
from importlib import import_module
from pathlib import Path

from matplotlib.figure import Figure

PARTS = ("library", "replay", "memory", "worker")
DOCS = Path(__file__).parents[1] / "docs"
HEADER = "| Path | Shape | streamnb | Peer | Its figure | Ratio | Target |\n"
HEADER += "|---|---|--:|---|--:|--:|---|"


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def line(row):
    peer = (
        [row.peer, f"{figure(row.theirs)} {row.unit}", f"{figure(row.ratio)}x"]
        if row.theirs
        else [""] * 3
    )
    target = (
        f"{row.target:.3g}x"
        if row.theirs and row.target
        else f"under {row.target:g}"
        if row.target
        else ""
    )
    verdict = f"{target}, {'met' if row.is_met else '**missed**'}" if target else ""
    return (
        f"| {' | '.join([row.path, row.shape, f'{figure(row.ours)} {row.unit}', *peer, verdict])} |"
    )


def chart(rows):
    """For each path and peer, every shape's ratio beside its target."""
    groups = {}
    for row in rows:
        if row.theirs and row.target:
            groups.setdefault(f"{row.path.replace('`', '')}\nagainst {row.peer}", []).append(row)
    drawing = Figure((8, 0.48 * len(groups) + 1), layout="constrained")
    axes = drawing.subplots()
    for met, color, label in (
        (True, "tab:blue", "a shape that meets its target"),
        (False, "tab:red", "one that misses it"),
    ):
        points = [
            (row.ratio, at)
            for at, some in enumerate(groups.values())
            for row in some
            if row.is_met == met
        ]
        axes.scatter(
            [x for x, _ in points], [y for _, y in points], color=color, alpha=0.7, label=label
        )
    axes.axvline(1, color="gray", linewidth=1)
    axes.set_yticks(range(len(groups)), groups, fontsize=8)
    axes.set(
        xscale="log", xlabel="the peer's cost divided by streamnb's", ylim=(len(groups) - 0.5, -0.5)
    )
    axes.grid(axis="x", alpha=0.3)
    axes.legend(loc="lower right")
    drawing.savefig(DOCS / "benchmarks.png", dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder with adult.csv.gz, sms_spam.csv.gz and streams.json"
    )
    parser.add_argument("--only", choices=PARTS, action="append")
    arguments, rows = parser.parse_args(), []
    print(HEADER)
    for part in arguments.only or PARTS:
        for row in import_module(f"benchmarks.{part}").rows(arguments.data):
            rows.append(row)
            print(line(row), flush=True)
    if not arguments.only:
        paths = list(dict.fromkeys(row.path for row in rows))
        rows.sort(key=lambda row: paths.index(row.path))
        page, table = DOCS / "benchmarks.md", "\n".join([HEADER, *map(line, rows)])
        page.write_text(
            re.sub(
                r"(?s)(<!-- table -->\n).*(<!-- end -->)",
                lambda m: f"{m[1]}{table}\n{m[2]}",
                page.read_text(),
            )
        )
        chart(rows)


main()
