"""What the parts have in common: a private daemon, programs beside it and under it, and the ballast."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from bench.common.card import Card, is_emulated
from bench.common.errors import BenchError
from bench.common.results_file import Results
from bench.common.sharing import Cotenant, TimeSlicing
from bench.common.worker import LOAD_TIMEOUT_S, Worker

MIB, GIB = 2**20, 2**30
COMMAND_TIMEOUT_S = 90


def command(program: str, *arguments: object) -> list[str]:
    module = "arrays" if program == "model" and is_emulated() else program
    return [sys.executable, "-m", f"bench.swap.programs.{module}", *map(str, arguments)]


def tell(worker: Worker, *words: object) -> Any:
    worker.send(" ".join(map(str, words)))
    return worker.answer(COMMAND_TIMEOUT_S)


def await_all(*workers: Worker) -> None:
    for worker in workers:
        worker.answer(LOAD_TIMEOUT_S)


class Model:
    """A loaded model that must always give the same answer."""

    def __init__(self, worker: Worker, size: int) -> None:
        self.worker = worker
        tell(worker, "load", size)
        self._expected = tell(worker, "ask")["answer"]
        self.resident_s = min(self.ask() for _ in range(3))

    def ask(self) -> float:
        found = tell(self.worker, "ask")
        if found["answer"] != self._expected:
            raise BenchError(f"{self.worker.name} computed a WRONG RESULT")
        return float(found["seconds"])

    def added_s(self) -> float:
        return self.ask() - self.resident_s


@dataclass
class Stage:
    results: Results
    card: Card
    scale: float
    bare: TimeSlicing
    jobs: Cotenant
    ballast: Worker
    commit: str

    def scaled(self, gib: float) -> int:
        return int(gib * GIB * self.scale)

    def start(self, names: Sequence[str], *options: str) -> list[Worker]:
        return [self.jobs.run_with(options, name, command("model")) for name in names]

    def leave(self, room: int) -> None:
        """Cuts the card down until that much is free."""
        if (size := self.card.free_bytes() - room) < 0 or tell(self.ballast, "take", size)["result"]:
            raise BenchError(f"the card has less than {room // MIB} MiB free; free some, or give a smaller --scale")

    def link(self) -> dict[str, float]:
        rates = tell(self.ballast, "link", self.scaled(0.5))
        return {name: rates[name] for name in ("one_way", "both_ways")}

    def figures(self, key: str) -> dict[str, int]:
        return {job["name"]: job[key] for job in self.jobs.report("ps")["jobs"]}


@contextlib.contextmanager
def open_stage(results: Results, card: Card, scale: float, isolates: bool, commit: str) -> Iterator[Stage]:
    with TimeSlicing(card.uuid) as bare, Cotenant(card.uuid, isolates=isolates) as jobs:
        ballast = bare.run("ballast", command("ballast"))
        await_all(ballast)
        yield Stage(results, card, scale, bare, jobs, ballast, commit)
