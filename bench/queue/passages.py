"""What the documentation says of the queue suite's results."""

from statistics import fmean

from bench.common.pages import BENCHMARKS, README, Recorded, source_of, span
from bench.common.results_file import of_kind
from bench.common.suites import table
from bench.queue.figures import comparisons, completions, jobs_of, makespan, trace_ratio

TITLES = {
    "fifo": "One at a time",
    "learned": "One at a time, shortest first",
    "equal_shares": "Four at a time, under MPS",
    "time_slicing": "All at once, time-sliced",
    "cotenant": "cotenant",
}


def mean_s(results: Recorded, scheme: str) -> float:
    return fmean(completions(jobs_of(results["rows"], scheme)))


def sweeps(results: Recorded) -> list[str]:
    if not (compared := comparisons(results["rows"]).values()):
        return []
    ways = dict.fromkeys(row["way"] for row in of_kind(results["rows"], "sweep") if row["way"] != "cotenant")
    return [
        f"Sweeps of {span((len(each.ours['ends_s']) for each in compared), 'd')} PyTorch scripts, "
        "with nothing remembered, take "
        f"{span(1 / each.makespan_ratio for each in compared)} times as long as with `xargs -P` under MPS running "
        f"{' or '.join(ways)} at once. The mean job is done {span(each.completion_ratio for each in compared)} times "
        "sooner."
    ]


def for_benchmarks(results: Recorded) -> list[str]:
    rows = results["rows"]
    body = [
        [title, f"{mean_s(results, scheme):.1f}", f"{makespan(jobs_of(rows, scheme)):.1f}"]
        for scheme, title in TITLES.items()
    ]
    return [
        table(["Jobs run", "Mean seconds to finish", "Seconds for all"], body),
        *sweeps(results),
        f"In simulations of {len(of_kind(rows, 'trace'))} public cluster traces, the mean job takes "
        f"{1 / trace_ratio(rows, 'fifo'):.2f} times as long as in a first-come queue, and "
        f"{1 / trace_ratio(rows, 'time_slicing'):.2f} times as long as if all started at once with unlimited memory.",
        source_of(results),
    ]


def of_sweeps(figures: Recorded) -> str:
    return (
        f" In sweeps of like jobs that factor is {figures['sweep_completion_vs_all_at_once']:.2f}, and a whole sweep "
        f"takes at most {1 / figures['sweep_makespan_vs_xargs']:.2f} times as long as with `xargs -P` under MPS."
    )


def for_readme(results: Recorded) -> list[str]:
    in_turn, at_once = (mean_s(results, scheme) / mean_s(results, "cotenant") for scheme in ("fifo", "time_slicing"))
    return [
        f"In a queue of {len(jobs_of(results['rows'], 'cotenant'))} short and long jobs, the mean job is done "
        f"{in_turn:.1f} times sooner than with one job at a time, and {at_once:.1f} times sooner than with all "
        "started at once." + (of_sweeps(results["figures"]) if "sweep_makespan_vs_xargs" in results["figures"] else "")
    ]


PASSAGES = {BENCHMARKS: for_benchmarks, README: for_readme}
