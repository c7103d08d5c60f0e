"""What the documentation says of the throughput suite's results."""

from bench.common.catalog import HOST_BOUND, PAIRS, WORKLOADS
from bench.common.measures import throughput
from bench.common.overhead import slowdown
from bench.common.pages import BENCHMARKS, README, Recorded, source_of, span
from bench.common.results_file import of_kind
from bench.common.suites import table
from bench.throughput.figures import best_of
from bench.throughput.report import MODES

COLUMNS = ("time_slicing", "mps", "cotenant")
TABLED = 5


def pairs_table(results: Recorded) -> str:
    def line(pair: str) -> list[str]:
        title = ", ".join(WORKLOADS[program].title for program in pair.split("+"))
        totals = (throughput(best_of(results["rows"], mode)[pair]) for mode in COLUMNS)
        return [title[0].upper() + title[1:], *(f"{total:.2f}" for total in totals)]

    return table(["Programs", *(MODES[mode] for mode in COLUMNS)], [line(pair.name) for pair in PAIRS[:TABLED]])


def gains(results: Recorded) -> str:
    found = results["figures"]
    return (
        f"{found['vs_time_slicing']:.2f} times the throughput of time slicing "
        f"and {found['vs_mps']:.2f} times that of plain MPS"
    )


def worst(results: Recorded, kind: str, host_bound: bool) -> float:
    rows = of_kind(results["rows"], kind)
    return max(slowdown(row) for row in rows if (row["program"] in HOST_BOUND) == host_bound)


def usual_cost_alone(results: Recorded) -> str:
    return (
        f"A program that has the card to itself takes up to {worst(results, 'solo', False):.1%} longer, or "
        f"{worst(results, 'solo', True):.1%} if its kernels last only microseconds."
    )


def cost_alone(results: Recorded) -> str:
    return (
        f"{usual_cost_alone(results)} Plain MPS costs the latter {worst(results, 'mps_alone', True):.1%}, and a share "
        f"of the card {worst(results, 'confined', True):.1%}."
    )


def for_benchmarks(results: Recorded) -> list[str]:
    found = results["figures"]
    ours, plain = (best_of(results["rows"], mode) for mode in ("cotenant", "mps"))
    others = [throughput(ours[pair.name]) / throughput(plain[pair.name]) for pair in PAIRS[TABLED:]]
    return [
        pairs_table(results),
        f"Over these pairs, cotenant gives {gains(results)}. It gives {found['vs_mps_percentage']:.2f} times "
        "that of MPS with hand-tuned thread percentages. "
        f"Choosing takes up to {found['settle_s']:.1f} s, "
        f"and the slowest program kept {found['lowest_speed']:.2f} of its speed. "
        f"Another {len(others)} pairs, of training jobs and plain CUDA programs, get {span(others)} times the "
        "throughput of plain MPS.",
        cost_alone(results),
        source_of(results),
    ]


def for_readme(results: Recorded) -> list[str]:
    return [
        f"Steady loops gain more, above all unlike ones. Five PyTorch pairs get {gains(results)}.",
        usual_cost_alone(results),
    ]


PASSAGES = {BENCHMARKS: for_benchmarks, README: for_readme}
