"""Measures each stage of the task sets as a user would, and fills in a task's needs from that."""

import itertools
import time
from collections.abc import Mapping

from bench.figures import percentile
from bench.realtime.catalog import SATURATING_STAGE, STAGES, Task, task_set
from bench.realtime.requests import command_of, ending
from bench.realtime.run import Run
from bench.sharing import Cotenant
from bench.worker import Worker, ask, running

PROFILED_SMS = (8, 16, 24, 32, 48, 64, 96)
CONTENDED_SMS, HOG_SMS = 32, 48
BUDGET_PERCENTILE = 95  # the steps above it are the host's doing
SETTLING_S = 0.03  # a new share takes a moment to make


def stages_of(run: Run) -> list[str]:
    """The background job is the detector's workload."""
    return sorted({"detector"} | {task.stage for size in run.set_sizes for task in task_set(size)})


def steps_us(worker: Worker, window_s: float) -> list[int]:
    with running([worker]):
        time.sleep(SETTLING_S)
        ask([worker], "run")
        time.sleep(window_s)
        ends = [*ask([worker], "run")[0]["step_ends_ns"], *ask([worker], "step")[0]["step_ends_ns"][1:]]
    return [(after - before) // 1000 for before, after in itertools.pairwise(ends)]


def time_stages(run: Run, workers: Mapping[str, Worker]) -> None:
    """On the whole card and outside cotenant, which is what a load is counted in."""
    for stage in stages_of(run):
        whole = steps_us(workers[stage], run.window_s / 8)
        answer = ask([workers[stage]], "kernels")[0]
        kernels_us = [each / 1000 for each in answer["kernels_ns"]]
        bandwidth = STAGES[stage].gigabytes / (percentile(whole, 50) / 1e6) / answer["peak_gb_per_s"]
        summary = f"{stage}: {percentile(whole, 50)} µs in {len(kernels_us)} kernels, {bandwidth:.0%} of the bandwidth"
        run.record("stage", summary, stage=stage, whole_us=whole, kernels_us=kernels_us, bandwidth=bandwidth)


def measure_budgets(run: Run, cotenant: Cotenant) -> None:
    """They run as services, whose launches take turns as a release's do, and who do not hold each other."""
    pool = {
        stage: cotenant.run_with(["--latency"], stage, command_of(STAGES[stage].workload)) for stage in stages_of(run)
    }
    hog = cotenant.run_with(["--latency"], "hog", command_of(STAGES[SATURATING_STAGE].workload))
    with ending(cotenant, [*pool.values(), hog]):
        for stage, worker in pool.items():
            whole = steps_us(worker, run.window_s / 8)
            narrow = {}
            for sms in (sms for sms in PROFILED_SMS if sms < worker.sms):
                cotenant.resize(worker, sms)
                narrow[str(sms)] = steps_us(worker, run.window_s / 10)
            cotenant.resize(worker, CONTENDED_SMS)
            cotenant.resize(hog, HOG_SMS)
            with running([hog]):
                contended = steps_us(worker, run.window_s / 8)
            for each in worker, hog:
                cotenant.resize(each, "auto")
            summary = f"{stage}: {budget_text(whole, narrow, contended)}"
            run.record("budget", summary, stage=stage, whole_us=whole, narrow_us=narrow, contended_us=contended)


def budget_text(whole: list[int], narrow: Mapping[str, list[int]], contended: list[int]) -> str:
    points = {
        "": whole,
        **{f"@{sms}": times for sms, times in narrow.items()},
        f"@{CONTENDED_SMS} contended": contended,
    }
    return ",".join(f"{percentile(times, BUDGET_PERCENTILE):.0f}us{where}" for where, times in points.items())


def time_us(run: Run, stage: str) -> float:
    return percentile(run.latest("stage", stage=stage)["whole_us"], 50)


def period_us(run: Run, task: Task, load: float) -> int:
    """A set's load is the sum of each task's median time alone on the whole card, over its period."""
    return round(time_us(run, task.stage) / (task.share * load))


def needs_of(run: Run, task: Task, load: float) -> dict[str, str]:
    stage, budget = (run.latest(kind, stage=task.stage) for kind in ("stage", "budget"))
    return {
        "deadline": f"{period_us(run, task, load)}us",
        "period": f"{period_us(run, task, load)}us",
        "budget": budget_text(budget["whole_us"], budget["narrow_us"], budget["contended_us"]),
        "longest_kernel": f"{max(stage['kernels_us']):.0f}us",
        "bandwidth": f"{min(max(100 * stage['bandwidth'], 1), 100):.0f}%",
    }
