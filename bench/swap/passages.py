"""What the documentation says of the swap suite's results."""

from statistics import median

from bench.common.pages import BENCHMARKS, README, Recorded, source_of
from bench.common.results_file import of_kind


def round_trip(results: Recorded) -> str:
    trips = [row["out_s"] + row["back_s"] for row in of_kind(results["rows"], "round_trip") if not row["first"]]
    return (
        f"A 16 GiB model goes to the host and back in {median(trips):.1f} s, "
        f"{results['figures']['vs_checkpoint']:.0f} times as fast as by the driver's checkpoint"
    )


def for_benchmarks(results: Recorded) -> list[str]:
    found = results["figures"]
    wake_s = max(row["added_s"] for row in of_kind(results["rows"], "request"))
    where = ", measured outside MPS" if "turns" in results["outside_mps"] else ""
    return [
        f"{round_trip(results)}, or {found['first_vs_checkpoint']:.0f} times on its first move. One job replaces "
        f"another at {found['switch_vs_link']:.2f} of the link's rate in both directions. Of four 10 GiB services that "
        f"need 1.5 times the card, one that was swapped answers up to {wake_s:.2f} s late, which is "
        f"{found['wake_vs_link']:.1f} times what its bytes need on an idle link.",
        f"Three trainings that fit only one at a time get {found['oversubscribed_throughput']:.2f} of the throughput "
        f"of running in turn{where}. In a mix of two long, large jobs and twelve short ones, the mean job is done "
        f"{found['completion_vs_best_peer']:.1f} times sooner than with the best of first fit, shortest first, and "
        "preemption by checkpoint.",
        source_of(results),
        f"A job that never moves takes up to {found['resident_overhead']:.1%} longer.",
        source_of(of_kind(results["rows"], "resident")[-1]),
    ]


def for_readme(results: Recorded) -> list[str]:
    return [f"{round_trip(results)}."]


PASSAGES = {BENCHMARKS: for_benchmarks, README: for_readme}
