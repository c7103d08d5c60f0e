"""Tables of a run's figures and pairs, for the terminal and for docs/benchmarks.md."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import figures
from bench.errors import BenchError

BEGIN = "<!-- Written by `python3 -m bench docs`. -->\n"
END = "<!-- End of what it writes. -->\n"

MODES = {
    "time_slicing": "Time slicing",
    "mps": "Plain MPS",
    "mps_percentage": "Best percentage",
    "split": "Best split",
    "cotenant": "cotenant",
}


@dataclass(frozen=True)
class Target:
    at_least: float | None = None
    at_most: float | None = None

    def cells(self, value: float) -> list[str]:
        if self.at_least is not None:
            return [f"at least {self.at_least:g}", "met" if value >= self.at_least else "MISSED"]
        if self.at_most is not None:
            return [f"at most {self.at_most:g}", "met" if value <= self.at_most else "MISSED"]
        return ["", ""]


TARGETS = {
    "vs_time_slicing": Target(at_least=1.30),
    "vs_mps": Target(at_least=1.10),
    "vs_mps_percentage": Target(),
    "vs_best_split": Target(at_least=0.97),
    "worst_vs_mps": Target(at_least=0.98),
    "lowest_speed": Target(at_least=figures.FLOOR),
    "solo_overhead": Target(at_most=0.02),
    "confined_overhead": Target(at_most=0.04),
    "resize_ms": Target(at_most=5),
    "settle_s": Target(at_most=3),
    "settle_observed_s": Target(),
    "added_host_mib": Target(at_most=20),
    "added_gpu_mib": Target(at_most=200),
    "added_host_mib_all_sizes": Target(at_most=20),
    "added_gpu_mib_all_sizes": Target(at_most=200),
    "daemon_cpu": Target(at_most=0.02),
}


def table(head: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    """Markdown, padded so that it also reads well as it is."""
    if not body:
        return ""
    widths = [max(map(len, column)) for column in zip(head, *body, strict=True)]
    lines = [head, ["-" * width for width in widths], *body]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def figures_table(values: Mapping[str, float]) -> str:
    body = [
        [name, f"{values[name]:.3f}", *goal.cells(values[name])] for name, goal in TARGETS.items() if name in values
    ]
    return table(["Figure", "Measured", "Target", ""], body)


def pairs_table(rows: Sequence[figures.Row]) -> str:
    def cell(row: figures.Row | None) -> str:
        return f"{figures.throughput(row):.2f} ({row['speeds'][0]:.2f} + {row['speeds'][1]:.2f})" if row else ""

    columns = {title: best for mode, title in MODES.items() if (best := figures.best_of(rows, mode))}
    pairs = dict.fromkeys(row["pair"] for row in rows if row["kind"] in MODES)
    return table(["Pair", *columns], [[pair, *(cell(best.get(pair)) for best in columns.values())] for pair in pairs])


def overheads_table(rows: Sequence[figures.Row]) -> str:
    cells: dict[str, dict[str, str]] = {}
    for row in rows:
        if row["kind"] in ("solo", "confined"):
            cells.setdefault(row["program"], {})[row["kind"]] = f"{figures.slowdown(row):+.1%}"
    body = [[program, found.get("solo", ""), found.get("confined", "")] for program, found in cells.items()]
    return table(["Program", "Slowdown alone", "Slowdown confined"], body)


def update_page(page: Path, results_file: Path) -> None:
    if not results_file.exists():
        raise BenchError(f"{results_file} does not exist; run `scripts/bench throughput` on a real card first")
    results = json.loads(results_file.read_text())
    if results["emulated"]:
        raise BenchError(f"{results_file} is from the emulated GPU, which says nothing about speed")
    source = (
        f"Measured on an {results['device']} with driver {results['driver']}, at commit {results['commit'][:12]}.\n"
    )
    sections = [
        source,
        figures_table(results["figures"]),
        pairs_table(results["rows"]),
        overheads_table(results["rows"]),
    ]
    before, rest = page.read_text().split(BEGIN)
    page.write_text(before + "\n".join([BEGIN, *filter(None, sections), END]) + rest.split(END)[1])
