"""The speed of jobs that keep working: those that must take turns, and those that never move."""

import time

from bench.common.errors import BenchError
from bench.common.worker import Worker, steps_per_second
from bench.swap.stage import MIB, Stage, await_all, command, tell

TRAINING_GIB = 8
TURNS_S = 36  # so that each has a turn, though the first is long for the slow first move
WINDOW_S = 0.07  # the driver's time for an allocation drifts by a third within a second
WINDOWS = 48
# By name: the program, and the size that it holds in GiB.
RESIDENTS = {"training": (("model",), 4), "plain": (("arrays", "plain"), 1), "pool": (("arrays", "pool"), 1)}


def rate_of(worker: Worker, seconds: float) -> float:
    worker.send("run")
    time.sleep(seconds)
    ends = tell(worker, "stop")["step_ends_ns"]
    if len(ends) < 2:
        raise BenchError(f"{worker.name} took {len(ends)} steps in {seconds} s")
    return steps_per_second(ends, ends[0], ends[-1])


def turns(stage: Stage) -> None:
    size, seconds = stage.scaled(TRAINING_GIB), max(4, TURNS_S * stage.scale)
    workers, bare = stage.start("abc"), stage.bare.run("bare", command("model"))
    await_all(*workers, bare)
    free = stage.card.free_bytes()
    tell(bare, "load_training", size)
    rate_of(bare, 1)
    alone = rate_of(bare, seconds / 8)
    footprint = free - stage.card.free_bytes()
    stage.bare.end([bare])
    stage.leave(footprint + footprint // 8 + 64 * MIB)

    for worker in workers:
        tell(worker, "load_training", size)
        rate_of(worker, 1)
    began_ns = time.monotonic_ns()
    for worker in workers:
        worker.send("run")
    time.sleep(seconds)
    ended_ns = time.monotonic_ns()
    moved = sum(stage.figures("moved_bytes").values())
    for worker in workers:
        worker.send("stop")
    steps = [sum(began_ns < end <= ended_ns for end in each.answer(90)["step_ends_ns"]) for each in workers]
    seconds = (ended_ns - began_ns) / 1e9
    summary = f"{steps} steps in {seconds:.0f} s, where one alone takes {alone * seconds:.0f}; {moved // MIB} MiB moved"
    stage.results.record("turns", summary, steps=steps, seconds=seconds, alone=alone, bytes=footprint, moved=moved)


def residents(stage: Stage) -> None:
    """Both copies run outside MPS, whose own cost the throughput suite measures."""
    pairs = {
        name: (stage.bare.run(name, command(*program)), stage.jobs.run_with(["--isolate"], name, command(*program)))
        for name, (program, _) in RESIDENTS.items()
    }
    await_all(*(worker for pair in pairs.values() for worker in pair))
    source = {"device": stage.card.name, "driver": stage.card.driver, "commit": stage.commit}
    for name, pair in pairs.items():
        for worker in pair:
            tell(worker, "load_training", stage.scaled(RESIDENTS[name][1]))
            rate_of(worker, 4 * WINDOW_S)
        rates: dict[Worker, list[float]] = {worker: [] for worker in pair}
        for window in range(WINDOWS):
            for worker in reversed(pair) if window % 2 else pair:
                rates[worker].append(rate_of(worker, WINDOW_S))
        bare, ours = rates.values()
        summary = f"{name}: at best {max(ours):.1f} steps a second, and {max(bare):.1f} without cotenant"
        stage.results.record("resident", summary, program=name, **source, bare=bare, ours=ours)
        stage.bare.end(pair[:1])
        stage.jobs.end(pair[1:])
