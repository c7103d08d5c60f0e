"""What the documentation says of the energy suite's results."""

from bench.common.pages import BENCHMARKS, Recorded, source_of
from bench.energy.figures import LIMITS, corun_savings


def for_benchmarks(results: Recorded) -> list[str]:
    found = results["figures"]
    worst = 1 - min(corun_savings(results["rows"]).values())
    return [
        f"The first five pairs above use {found['corun_saving']:.0%} less energy than under time slicing for the same "
        f"work, and the worst pair measured uses {worst:.2f} times as much. Within a slowdown of {LIMITS[0]:.0%}, "
        f"lowering the clock would save {found['feedback_saving']:.0%} on a V100 and "
        f"{found['feedback_saving_titanx_10']:.0%} on a Titan X.",
        source_of(results),
    ]


PASSAGES = {BENCHMARKS: for_benchmarks}
