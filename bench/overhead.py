"""What cotenant costs a program that has the card to itself.

One percent is less than a card drifts as it warms, and less than two cores differ. So three copies of the program stay
warm on one core and take short turns, and each turn under cotenant is compared with the bare turns on either side.
"""

import contextlib
import math
import os
import statistics
from collections.abc import Mapping
from pathlib import Path

from bench import figures
from bench.session import Session
from bench.sharing import Cotenant, TimeSlicing
from bench.worker import Worker, check, measure_alone

TURN = 0.12  # of the session's window
MIN_ROUNDS = 4
MAX_ROUNDS = 10
STEADY = 0.003  # the standard error at which sampling stops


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


def compare(session: Session, program: str, bare: Worker, copies: Mapping[str, Worker], cotenant: Cotenant) -> None:
    turn_s = TURN * session.window_s
    for worker in (*copies.values(), bare):
        pin(worker)
        measure_alone(worker, turn_s)
    rows: dict[str, dict[str, list[list[float]]]] = {kind: {"windows": []} for kind in copies}
    before = measure_alone(bare, turn_s)
    for rounds in range(1, MAX_ROUNDS + 1):
        for kind, worker in copies.items():
            speed = measure_alone(worker, turn_s)
            after = measure_alone(bare, turn_s)
            rows[kind]["windows"].append([before, speed, after])
            before = after
        if rounds >= MIN_ROUNDS and all(standard_error(row) <= STEADY for row in rows.values()):
            break
    check([bare, *copies.values()])
    cotenant.jobs(list(copies.values()))
    for kind, row in rows.items():
        summary = f"{program:<25} {figures.slowdown(row):+.3f} +-{standard_error(row):.3f} in {rounds} rounds"
        session.record(kind, summary, program=program, **row)


def overheads(session: Session) -> None:
    kinds: list[str] = [kind for kind in ("solo", "confined") if kind in session.parts]
    for batch in session.batches(session.programs, lambda program: [program] * (1 + len(kinds))):
        with TimeSlicing(session.card.uuid) as plain, Cotenant(session.card.uuid) as cotenant:
            bare = {program: plain.start(program) for program in batch}
            copies = {
                program: {kind: cotenant.start(program, always_partition=kind == "confined") for kind in kinds}
                for program in batch
            }
            session.await_ready(plain, cotenant)
            for program in batch:
                with session.attempt(f"overhead {program}"):
                    compare(session, program, bare[program], copies[program], cotenant)
