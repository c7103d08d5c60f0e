"""What cotenant costs a program that has the card to itself.

One percent is less than a card drifts as it warms, and less than two cores differ. So three copies of the program stay
warm on one core and take short turns, and each turn under cotenant is compared with the bare turns on either side.
The speed of launching also differs from one process to the next, so launch-bound programs run several sets of copies.
"""

import contextlib
import itertools
import math
import os
import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench import figures
from bench.catalog import LAUNCH_BOUND
from bench.session import Session
from bench.sharing import Cotenant, TimeSlicing
from bench.worker import Worker, check, measure_alone

TURN = 0.12  # of the session's window
LAUNCH_BOUND_TURN = 0.016  # short, since a core's speed wanders by a tenth within a second
LAUNCH_BOUND_SETS = 3
MIN_ROUNDS = 4
SAMPLING_WINDOWS = 4  # at most, for one set of copies
STEADY = 0.003  # the standard error at which sampling stops
IDLE_AFTER_S = 0.3  # the daemon has seen by then that the last copy stopped, so the next is alone


def pin(worker: Worker) -> None:
    core = max(os.sched_getaffinity(0))
    for thread in Path(f"/proc/{worker.pid}/task").glob("*"):
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), {core})


def standard_error(row: figures.Row) -> float:
    """Of the median, from the median deviation, so that one disturbed turn does not prolong the sampling."""
    samples, middle = figures.slowdowns(row), figures.slowdown(row)
    deviation = statistics.median(abs(sample - middle) for sample in samples)
    return 1.86 * deviation / math.sqrt(len(samples))  # the factor holds for normal noise


def take_turns(session: Session, bare: Worker, copies: Mapping[str, Worker], turn_s: float) -> dict[str, figures.Row]:
    time.sleep(IDLE_AFTER_S)
    for worker in (*copies.values(), bare):
        pin(worker)
        measure_alone(worker, turn_s)
    rows: dict[str, figures.Row] = {kind: {"windows": []} for kind in copies}
    deadline = time.monotonic() + SAMPLING_WINDOWS * session.window_s
    before = measure_alone(bare, turn_s)
    for rounds in itertools.count(1):
        for kind, worker in copies.items():
            speed = measure_alone(worker, turn_s)
            after = measure_alone(bare, turn_s)
            rows[kind]["windows"].append([before, speed, after])
            before = after
        is_steady = all(standard_error(row) <= STEADY for row in rows.values())
        if rounds >= MIN_ROUNDS and (is_steady or time.monotonic() > deadline):
            break
    check([bare, *copies.values()])
    return rows


def compare(session: Session, program: str, sets: Sequence[tuple[Worker, Mapping[str, Worker]]]) -> None:
    turn_s = (LAUNCH_BOUND_TURN if program in LAUNCH_BOUND else TURN) * session.window_s
    measured = [take_turns(session, bare, copies, turn_s) for bare, copies in sets]
    for kind in measured[0]:
        row = {"windows": [window for rows in measured for window in rows[kind]["windows"]]}
        by_set = [figures.slowdown(rows[kind]) for rows in measured]
        summary = (
            f"{program:<25} {figures.slowdown(row):+.3f} +-{standard_error(row):.3f} in {len(row['windows'])} rounds"
        )
        if len(by_set) > 1:
            summary += ", by set " + " ".join(f"{slowdown:+.3f}" for slowdown in by_set)
        session.record(kind, summary, program=program, by_set=by_set, **row)


def sets_of(program: str) -> int:
    return LAUNCH_BOUND_SETS if program in LAUNCH_BOUND else 1


def overheads(session: Session) -> None:
    kinds: list[str] = [kind for kind in ("solo", "confined") if kind in session.parts]
    for batch in session.batches(session.programs, lambda program: [program] * (1 + len(kinds)) * sets_of(program)):
        with contextlib.ExitStack() as stack:
            plain = stack.enter_context(TimeSlicing(session.card.uuid))
            # A daemon each, or the copies would be each other's neighbours.
            daemons = {kind: stack.enter_context(Cotenant(session.card.uuid)) for kind in kinds}
            sets = {
                program: [
                    (plain.start(program), {kind: daemons[kind].start(program, kind == "confined") for kind in kinds})
                    for _ in range(sets_of(program))
                ]
                for program in batch
            }
            session.await_ready(plain, *daemons.values())
            for program in batch:
                with session.attempt(f"overhead {program}"):
                    compare(session, program, sets[program])
            for daemon in daemons.values():
                with session.attempt("overhead"):
                    daemon.jobs(daemon.workers)
