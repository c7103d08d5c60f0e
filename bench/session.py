"""One run of a suite: its settings, and the rows that it has measured so far."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from bench import figures
from bench.card import Card, is_emulated
from bench.catalog import Pair, gib_of
from bench.errors import BenchError
from bench.sharing import Sharing

T = TypeVar("T")

USABLE_MEMORY = 0.86  # of what is free, since the catalog's sizes are rough


@dataclass
class Session:
    card: Card
    pairs: list[Pair]
    programs: list[str]  # those whose overheads and costs are measured
    parts: set[str]
    window_s: float
    commit: str = ""
    output: Path | None = None
    quiet: bool = False
    rows: list[figures.Row] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)

    def say(self, line: str) -> None:
        if not self.quiet:
            print(f"{time.monotonic() - self.started:4.0f}s {line}", flush=True)

    def record(self, kind: str, summary: str, **row: object) -> None:
        self.rows.append({"kind": kind, **row})
        self.say(f"{kind:<16} {summary}")
        self.save()

    @contextlib.contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A failed measurement becomes a row, and the run goes on."""
        try:
            yield
        except BenchError as error:
            self.rows.append({"kind": "failure", "what": what, "error": str(error)})
            print(f"FAILED {what}: {error}", file=sys.stderr, flush=True)
            self.save()

    @property
    def failures(self) -> list[figures.Row]:
        return figures.of_kind(self.rows, "failure")

    def await_ready(self, *sharings: Sharing) -> None:
        for sharing in sharings:
            for worker in sharing.workers:
                with self.attempt(f"starting {worker.name}"):
                    worker.await_ready()
                    if worker.on_mps != sharing.uses_mps:
                        raise BenchError(f"it is {'' if worker.on_mps else 'not '}an MPS client")
            if sharing.workers and not any(worker.pid for worker in sharing.workers):
                raise BenchError("no worker started")
        count = sum(len(sharing.workers) for sharing in sharings)
        self.say(f"{count} workers are ready, and {self.card.free_bytes() / 2**30:.0f} GiB is free")

    def batches(self, items: Iterable[T], programs_of: Callable[[T], Iterable[str]]) -> list[list[T]]:
        """Groups the items, in order, so that each group's programs fit on the card together."""
        batches: list[list[T]] = []
        room = 0.0
        for item in items:
            need = gib_of(programs_of(item))
            if need > room:
                batches.append([])
                room = USABLE_MEMORY * self.card.free_bytes() / 2**30
            batches[-1].append(item)
            room -= need
        return batches

    def save(self) -> None:
        if not self.output:
            return
        head = {
            "schema": 1,
            "device": self.card.name,
            "driver": self.card.driver,
            "emulated": is_emulated(),
            "commit": self.commit,
            "window_s": self.window_s,
            "figures": figures.compute(self.rows),
        }
        rows = ",\n".join(f"    {json.dumps(row)}" for row in self.rows)  # one a line
        text = json.dumps(head, indent=2).removesuffix("\n}") + f',\n  "rows": [\n{rows}\n  ]\n}}\n'
        draft = self.output.with_name(f"{self.output.name}.new")
        draft.write_text(text)
        draft.replace(self.output)
