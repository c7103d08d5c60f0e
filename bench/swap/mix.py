"""Long jobs with much memory and short ones, on a card where no short one fits beside a long one."""

import os
import random
import select
import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bench.common.card import is_emulated
from bench.common.errors import BenchError
from bench.common.sharing import Mps, TimeSlicing
from bench.common.worker import Worker
from bench.swap.stage import MIB, Stage, await_all, command, tell
from bench.swap.steady import rate_of

ROOM_GIB = 18
CONTEXT_BYTES = 640 * MIB
LIMIT_S = 300


@dataclass
class Job:
    arrives_s: float
    size: int
    seconds: float
    worker: Worker | None = None
    lines: int = 0  # one once it has loaded, and three more from being suspended to having been resumed
    signals: int = 0
    ended_s: float | None = None

    def command(self, rate: float) -> list[str]:
        return command("arrays", self.size, max(1, round(self.seconds * rate)))

    @property
    def is_suspended(self) -> bool:
        return self.signals % 2 == 1 and self.lines % 3 == 2

    @property
    def is_running(self) -> bool:
        return self.signals % 2 == 0 and self.lines == 1 + self.signals // 2 * 3

    @property
    def is_on_card(self) -> bool:
        return self.worker is not None and not self.is_suspended

    def signal(self) -> None:
        assert self.worker
        self.signals += 1
        self.worker.process.send_signal(signal.SIGUSR1)

    def look(self, now_s: float) -> None:
        assert self.worker and self.worker.process.stdout
        if select.select([self.worker.process.stdout], [], [], 0)[0]:
            self.lines += os.read(self.worker.process.stdout.fileno(), 4096).count(b"{}")
        if (code := self.worker.process.poll()) is not None:
            if code:
                raise BenchError(f"a job of the mix ended with {code}")
            self.ended_s = now_s


def seeded_mix(stage: Stage) -> list[Job]:
    dice = random.Random(1)
    long = [Job(arrives_s * stage.scale, stage.scaled(16), 15 * stage.scale) for arrives_s in (0, 12)]
    short = [
        Job(dice.uniform(1, 28) * stage.scale, stage.scaled(dice.uniform(4, 8)), dice.uniform(0.3, 1) * stage.scale)
        for _ in range(12)
    ]
    return sorted(long + short, key=lambda job: job.arrives_s)


def run_peer(stage: Stage, scheme: str, jobs: Sequence[Job], room: int, rate: float) -> list[float]:
    """The checkpoint is refused under MPS, so that scheme runs outside it."""
    with (TimeSlicing if scheme == "checkpoint" else Mps)(stage.card.uuid) as sharing:
        began, before_s = time.monotonic(), 0.0
        left_s = {id(job): job.seconds for job in jobs}
        while unfinished := [job for job in jobs if job.ended_s is None]:
            if (now_s := time.monotonic() - began) > LIMIT_S:
                raise BenchError(f"the mix took over {LIMIT_S} s")
            running = [job for job in unfinished if job.is_running]
            for job in running:
                left_s[id(job)] -= (now_s - before_s) / len(running)
            before_s = now_s
            waiting = [job for job in unfinished if job.arrives_s <= now_s and not job.is_on_card]
            free = room - sum(job.size + CONTEXT_BYTES for job in unfinished if job.is_on_card)
            for job in waiting if scheme == "first_fit" else sorted(waiting, key=lambda job: left_s[id(job)]):
                if job.size + CONTEXT_BYTES <= free:
                    free -= job.size + CONTEXT_BYTES
                    if job.worker:
                        job.signal()
                    else:
                        job.worker = sharing.run(scheme, job.command(rate))
                elif scheme != "first_fit":
                    for other in running if scheme == "checkpoint" else ():
                        if left_s[id(other)] > 2 * left_s[id(job)] + 1:
                            other.signal()
                    break
            time.sleep(0.005)
            for job in unfinished:
                if job.worker:
                    job.look(time.monotonic() - began)
    return [(job.ended_s or 0) - job.arrives_s for job in jobs]


def run_ours(stage: Stage, jobs: Sequence[Job], rate: float) -> list[float]:
    began = time.time()
    for job in jobs:
        time.sleep(max(0, began + job.arrives_s - time.time()))
        hints = ["--memory", f"{job.size // MIB + 64}MiB", "--estimate", f"{job.seconds * 1000:.0f}ms"]
        stage.jobs.command(
            "submit", stage.jobs.domain_option, "--gpu", stage.card.uuid, *hints, "--", *job.command(rate)
        )
    while stage.jobs.report("ps")["jobs"]:
        if time.time() - began > LIMIT_S:
            raise BenchError(f"the mix took over {LIMIT_S} s: {stage.jobs.command('explain')}")
        time.sleep(0.25)
    ended = sorted(stage.jobs.report("ps", "--all")["jobs"], key=lambda job: job["id"])
    if failed := [job for job in ended if job["state"] != "done"]:
        raise BenchError(f"a job of the mix failed: {stage.jobs.command('logs', str(failed[0]['id']))}")
    return [done["ended_at"] - began - job.arrives_s for done, job in zip(ended, jobs, strict=True)]


def part(scheme: str) -> Callable[[Stage], None]:
    def measure(stage: Stage) -> None:
        if scheme == "checkpoint" and is_emulated():
            return
        alone = stage.bare.run("alone", command("arrays"))
        await_all(alone)
        tell(alone, "load", stage.scaled(4))
        rate = rate_of(alone, 1)
        stage.bare.end([alone])
        room, jobs = stage.scaled(ROOM_GIB) + CONTEXT_BYTES, seeded_mix(stage)
        stage.leave(room + 256 * MIB)  # with an MPS server's own
        times = run_ours(stage, jobs, rate) if scheme == "cotenant" else run_peer(stage, scheme, jobs, room, rate)
        summary = f"{scheme}: mean {sum(times) / len(times):.1f} s of {[round(each, 1) for each in times]}"
        stage.results.record("mix", summary, scheme=scheme, completion_s=times)

    return measure
