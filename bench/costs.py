"""How soon a resize takes hold, and what cotenant takes of memory and of the processor."""

import os
import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from bench import figures
from bench.catalog import Pair
from bench.errors import BenchError
from bench.pairs import await_plan
from bench.session import Session
from bench.sharing import Cotenant, Sharing
from bench.worker import Worker, check, measure_alone, running

RESIZES_TIMED = 200
RESIZES_BEFORE_MEMORY = 60
RESIZE_TIMEOUT_S = 5
DAEMON_WINDOWS = 4  # the kernel counts processor time in hundredths of a second
RESIDENT_FIELDS = ("RssAnon", "RssFile", "RssShmem")


def changing_sizes(card_sms: int, count: int) -> Iterator[int]:
    chooser, sms = random.Random(0), 0
    for _ in range(count):
        sms = chooser.choice([size for size in range(8, card_sms - 8, 8) if size != sms])
        yield sms


def resize_often(cotenant: Cotenant, worker: Worker, count: int) -> list[float]:
    """Waits for a launch to use each size, and returns how long each took by the daemon's account."""
    delays_ms = []
    try:
        with running([worker]):
            for sms in changing_sizes(worker.sms, count):
                cotenant.resize(worker, sms)
                deadline = time.monotonic() + RESIZE_TIMEOUT_S
                while (delay_ms := cotenant.jobs([worker])[0]["resize_ms"]) is None:
                    if time.monotonic() > deadline:
                        raise BenchError(f"no launch used the resize to {sms} SMs in {RESIZE_TIMEOUT_S} s")
                delays_ms.append(delay_ms)
    finally:
        cotenant.resize(worker, "auto")
    check([worker])
    return delays_ms


def resize_delay(session: Session, cotenant: Cotenant, worker: Worker) -> None:
    delays_ms = resize_often(cotenant, worker, RESIZES_TIMED)
    spread = ", ".join(f"p{rank} {figures.percentile(delays_ms, rank):.2f}" for rank in (50, 99, 100))
    session.record("resize", f"{worker.name:<25} {spread} ms", program=worker.name, resize_ms=delays_ms)


def resident_bytes(pid: int) -> dict[str, int]:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return {name: int(fields[name].split()[0]) * 1024 for name in ("VmRSS", *RESIDENT_FIELDS) if name in fields}


def settled_free_bytes(session: Session) -> int:
    """The driver takes a moment to get a process's memory back."""
    before, now = -1, session.card.free_bytes()
    deadline = time.monotonic() + 2
    while now != before and time.monotonic() < deadline:
        time.sleep(0.15)
        before, now = now, session.card.free_bytes()
    return now


def footprint(session: Session, sharing: Sharing, worker: Worker) -> dict[str, int]:
    """Ends the worker: what the card gets back is the one measure of a process that holds with and without MPS."""
    own = resident_bytes(worker.pid)
    launcher = resident_bytes(worker.process.pid)["VmRSS"] if worker.process.pid != worker.pid else 0
    free_before = session.card.free_bytes()
    sharing.end([worker])
    gpu_bytes = settled_free_bytes(session) - free_before
    return {"host_bytes": own["VmRSS"] + launcher, "gpu_bytes": gpu_bytes, "launcher_bytes": launcher, **own}


def added_memory(session: Session, plain: Sharing, bare: Worker, cotenant: Cotenant, job: Worker) -> None:
    resize_often(cotenant, job, RESIZES_BEFORE_MEMORY)
    measure_alone(bare, session.window_s / 10)
    check([bare])
    without, under = footprint(session, plain, bare), footprint(session, cotenant, job)
    host, gpu = ((under[key] - without[key]) / figures.MIB for key in ("host_bytes", "gpu_bytes"))
    summary = f"{job.name:<25} host {host:+.1f} MiB, GPU {gpu:+.1f} MiB"
    session.record("memory", summary, program=job.name, bare=without, cotenant=under)


def cpu_seconds(pid: int) -> float:
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = after_name[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def daemon_load(session: Session, cotenant: Cotenant, pair: Pair, both: Sequence[Worker]) -> None:
    """Ends every other job first."""
    cotenant.end([worker for worker in cotenant.workers if worker not in both])
    pid = cotenant.report("daemon", "status")["pid"]
    with running(both):
        await_plan(cotenant, {job["id"] for job in cotenant.jobs(both)})
        cpu_before, started = cpu_seconds(pid), time.monotonic()
        time.sleep(DAEMON_WINDOWS * session.window_s)
        cpu_s, wall_s = cpu_seconds(pid) - cpu_before, time.monotonic() - started
    summary = f"{pair.name:<25} {cpu_s / wall_s:.1%} of a core"
    session.record("daemon", summary, pair=pair.name, cpu_s=cpu_s, wall_s=wall_s)
