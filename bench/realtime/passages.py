"""What the documentation says of the realtime suite's results."""

from bench.common.pages import BENCHMARKS, README, Recorded, source_of, span
from bench.common.service_load import BUSY
from bench.common.suites import table
from bench.realtime.figures import comparable

TITLES = {
    "time_slicing": "Time slicing",
    "mps": "Plain MPS",
    "priority": "MPS, high-priority stream",
    "cotenant": "cotenant",
}


def over_pairs(results: Recorded, mode: str) -> list[str]:
    """The service's 99th percentile over that alone, and the background job's speed."""
    service, _, speed = zip(*comparable(results["rows"], mode).values(), strict=True)
    return [span(service), span(speed)]


def in_two_domains(results: Recorded) -> str:
    found = results["figures"]
    if "apart_p99_vs_alone" not in found:
        return ""
    return (
        "With the background job in another fault domain, off the service's MPS server, the 99th percentile is at "
        f"most {found['apart_p99_vs_alone']:.2f} times that alone, and the background job's speed at least "
        f"{found['apart_background_speed']:.2f}."
    )


def load_carried(results: Recorded) -> str:
    ratio = results["figures"].get("load_vs_whole_card_edf")  # absent if the baseline met no load
    return f"It carried {ratio:.2f} times the load of earliest-deadline-first on the whole card. " if ratio else ""


def for_benchmarks(results: Recorded) -> list[str]:
    found = results["figures"]
    missed = round(found["admitted_miss_rate"] * found["admitted_releases"])
    counts = [len(row["service_us"]) for row in results["rows"] if row["kind"] in TITLES]
    body = [[title, *over_pairs(results, mode)] for mode, title in TITLES.items()]
    return [
        table(["Sharing", "99th percentile over that alone", "Background speed"], body),
        f"Each figure is from {span(counts, ',')} requests. {in_two_domains(results)}",
        f"cotenant missed {missed} of {found['admitted_releases']:,} deadlines of the periodic tasks it admitted. "
        f"{load_carried(results)}Kernels made preemptible stop within {found['preempt_us']:.0f} µs (99th percentile), "
        f"and take {found['transform_overhead']:.1%} longer on large inputs, or "
        f"{found['transform_overhead_all_sizes']:.0%} over all sizes.",
        source_of(results),
    ]


def for_readme(results: Recorded) -> list[str]:
    found = results["figures"]
    return [
        f"A service that is busy {BUSY:.0%} of the time leaves a background job at least "
        f"{found['background_speed']:.2f} of its speed. Its 99th percentile is then at most "
        f"{found['p99_vs_alone']:.2f} times that alone, where plain MPS gives {over_pairs(results, 'mps')[0]}."
    ]


PASSAGES = {BENCHMARKS: for_benchmarks, README: for_readme}
