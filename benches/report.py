"""Prints the results of benches/run as Markdown tables, and draws the chart.

python benches/report.py RESULTS.jsonl CHART.svg
"""

import json
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def shown(nanoseconds: float) -> str:
    for unit, size in [("s", 1e9), ("ms", 1e6), ("µs", 1e3)]:
        if nanoseconds >= size:
            return f"{nanoseconds / size:.3g} {unit}"
    return f"{nanoseconds:.3g}"


def ratio(row: Row) -> float:
    return float(min(row["peers"].values()) / row["ours"])


def peer_time(peer: str, row: Row) -> str:
    return shown(row["peers"][peer]) if peer in row["peers"] else ""


def table(rows: list[Row]) -> str:
    peers = list(dict.fromkeys(peer for row in rows for peer in row["peers"]))
    columns: dict[str, Callable[[Row], str]] = {
        "Work": lambda row: row["name"],
        "pointfuse": lambda row: shown(row["ours"]),
    }
    if "python" in rows[0]:
        columns["From Python"] = lambda row: shown(row["python"])
    columns |= {peer: partial(peer_time, peer) for peer in peers}
    if peers:
        columns["Ratio"] = lambda row: f"**{ratio(row):.2f}**" if row["peers"] else ""
    if "copy" in rows[0]:
        columns["Copy, GB/s"] = lambda row: f"{row['copy']:.0f}"
        columns["Share of it"] = lambda row: f"{row['share']:.0%}"
        columns["In f64 FMAs"] = lambda row: f"{row['fmas']:.0f}"
    lines = [list(columns), ["---"] * len(columns), *([cell(row) for cell in columns.values()] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(rows: list[Row], path: str) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "pointfuse"}
    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    bars = axes.barh([row["name"] for row in rows], [ratio(row) for row in rows], color="#3b7ea1")
    axes.bar_label(bars, [f"{ratio(row):.1f}x {min(row['peers'], key=row['peers'].get)}" for row in rows], padding=4)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(0.8, 2.2 * max(map(ratio, rows))), xlabel="Speed, as a multiple of the fastest peer's")
    axes.set_xticks([1, 2, 4, 8, 16], ["1", "2", "4", "8", "16"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    sections: dict[str, list[Row]] = {}
    for row in map(json.loads, Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()):
        sections.setdefault(row["section"], []).append(row)
    for section, rows in sections.items():
        print(f"\n## {section}\n")
        if section != "indices":
            print(table(rows))
        if ratios := [ratio(row) for row in rows if row["peers"]]:
            print(
                f"\n{len(ratios)} ratios: geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}."
            )
    chart(sections["large"], sys.argv[2])


if __name__ == "__main__":
    main()
