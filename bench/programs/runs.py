"""Takes each program through its stages: alone, on a quarter of the card beside a neighbour, and while resized."""

import itertools
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bench.common.fixed_shares import GROUP_SMS
from bench.common.results_file import Results
from bench.common.sharing import Cotenant, Mps
from bench.common.worker import Worker, ask, check, in_the_wrong, measure, measure_alone, running, stopping
from bench.programs import figures
from bench.programs.catalog import command_of

NEIGHBOUR = "matmul"
AT_ONCE = 3  # with the neighbour, as many as get all of their hardware queues
ALONE_ROUNDS = 6
SETTLING_S = 0.15  # in which a job uses up its credit on the whole GPU


def step_times_us(worker: Worker, seconds: float) -> list[float]:
    with stopping([worker]) as answers:
        ask([worker], "run")
        time.sleep(seconds)
    return [(end - begin) / 1000 for begin, end in itertools.pairwise(answers[0]["step_ends_ns"])]


@dataclass
class Run:
    results: Results
    mps: Mps
    cotenant: Cotenant
    lone: Cotenant  # has one job at a time, since a job that has company is measured even while the others are idle
    window_s: float

    def measure_all(self, programs: Sequence[str]) -> None:
        neighbour = self.cotenant.start(NEIGHBOUR)
        neighbour.await_ready()
        quarter = max(1, neighbour.sms // GROUP_SMS // 4) * GROUP_SMS
        self.cotenant.resize(neighbour, neighbour.sms - quarter)
        for first in range(0, len(programs), AT_ONCE):
            self.measure_batch(programs[first : first + AT_ONCE], neighbour, quarter)

    def measure_batch(self, programs: Sequence[str], neighbour: Worker, quarter: int) -> None:
        copies = {}
        for name in programs:
            with self.results.attempt(f"starting {name}"):
                copies[name] = (self.mps.run(name, command_of(name)), self.cotenant.run(name, command_of(name)))
        ready = {}
        for name, (plain, job) in copies.items():
            with self.results.attempt(f"starting {name}"):
                plain.await_ready()
                job.await_ready()
                ready[name] = (plain, job)
        undisturbed = measure_alone(neighbour, self.window_s)
        for name, (plain, job) in ready.items():
            with self.results.attempt(name):
                times, wrong = self.alone(name, plain)
                row = {"program": name, "neighbour_alone_steps_per_s": undisturbed} | times
                try:
                    row |= self.beside(job, neighbour, quarter)
                    wrong += ["on a share"] * len(in_the_wrong([job, neighbour]))
                    self.resized(job, quarter)
                    wrong += ["while resized"] * len(in_the_wrong([job]))
                finally:
                    self.free_share_of(job)
                row["wrong"] = wrong
                self.results.record("program", "  ".join(figures.cells(row)), **row)
        for sharing, index in ((self.mps, 0), (self.cotenant, 1)):
            for pair in copies.values():
                pair[index].dismiss()
            sharing.end([pair[index] for pair in copies.values()])

    def alone(self, name: str, plain: Worker) -> tuple[dict[str, Any], list[str]]:
        """The two take turns, since a card drifts as it warms."""
        job = self.lone.run(name, command_of(name))
        try:
            job.await_ready()
            times: dict[Worker, list[float]] = {plain: [], job: []}
            for _, worker in itertools.product(range(ALONE_ROUNDS), times):
                times[worker] += step_times_us(worker, self.window_s / 8)
            check([plain])
            wrong = ["alone"] * len(in_the_wrong([job]))
        finally:
            self.lone.end([job])
        return {"mps_step_us": statistics.median(times[plain]), "alone_step_us": statistics.median(times[job])}, wrong

    def beside(self, job: Worker, neighbour: Worker, quarter: int) -> dict[str, Any]:
        self.cotenant.resize(job, quarter)
        before = self.listing(job)
        with running([neighbour]), running([job]):
            time.sleep(SETTLING_S)
            own, others = measure([job, neighbour], self.window_s)
        after = self.listing(job)
        rise = {key: after[key] - before[key] for key in ("launches", "widened_launches", "unmoved_graphs")}
        return {
            "shared_steps_per_s": own,
            "neighbour_steps_per_s": others,
            "shared_launches": rise["launches"],
            "whole_gpu_launches": rise["widened_launches"] + rise["unmoved_graphs"],
            "escapes": after["escapes"],
        }

    def resized(self, job: Worker, quarter: int) -> None:
        with running([job]):
            for sms in (GROUP_SMS, "auto", max(GROUP_SMS, quarter // 2), quarter):
                self.cotenant.resize(job, sms)
                time.sleep(self.window_s / 10)
                ask([job], "run")

    def free_share_of(self, job: Worker) -> None:
        if job.process.poll() is None:
            self.cotenant.resize(job, "auto")

    def listing(self, job: Worker) -> Any:
        return next(each for each in self.cotenant.report("ps")["jobs"] if each["name"] == job.name)
