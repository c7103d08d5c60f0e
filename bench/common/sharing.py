"""The ways of sharing a card. Each starts workers under itself and, on leaving, ends them and its daemon."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any, Self

from bench.common.catalog import BIN, command_of
from bench.common.commands import output_of
from bench.common.errors import BenchError
from bench.common.worker import ANSWER_TIMEOUT_S, Worker

COMMAND_TIMEOUT_S = 30
DAEMON_STOP_TIMEOUT_S = 5
INHERITED_SHARING = ("CUDA_MPS_", "COTENANT_JOB", "COTENANT_ALWAYS_PARTITION", "CUDA_VISIBLE_DEVICES")


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class Sharing:
    uses_mps = True

    def __init__(self, gpu: str) -> None:
        self.gpu = gpu
        self.workers: list[Worker] = []
        self._folder = tempfile.TemporaryDirectory(prefix="bench-", ignore_cleanup_errors=True)
        self.folder = self._folder.name
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(INHERITED_SHARING)}
        self.environment["OMP_NUM_THREADS"] = "1"  # many workers load at once

    def __enter__(self) -> Self:
        try:
            self._start_daemon()
        except BaseException:
            with contextlib.suppress(BenchError):
                self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with uninterrupted(), self._folder:
            try:
                self.end(list(self.workers))
            finally:
                self._stop_daemon()

    def end(self, workers: Sequence[Worker]) -> None:
        for worker in workers:
            worker.dismiss()
        deadline = time.monotonic() + ANSWER_TIMEOUT_S
        for worker in workers:
            if not worker.has_left(deadline - time.monotonic()):
                self._end_by_force(worker)
                worker.has_left()
            self.workers.remove(worker)

    def _spawn(self, name: str, command: Sequence[str], **variables: str) -> Worker:
        self.workers.append(Worker(name, command, self.environment | variables))
        return self.workers[-1]

    def _output_of(self, command: Sequence[str], text_in: str = "") -> str:
        return output_of(command, text_in=text_in, environment=self.environment, timeout_s=COMMAND_TIMEOUT_S)

    def _end_by_force(self, worker: Worker) -> None:
        worker.process.kill()

    def _start_daemon(self) -> None:
        pass

    def _stop_daemon(self) -> None:
        pass


class TimeSlicing(Sharing):
    """The driver's default."""

    uses_mps = False

    def start(self, program: str) -> Worker:
        return self.run(program, command_of(program))

    def run(self, name: str, command: Sequence[str], **variables: str) -> Worker:
        # An empty pipe folder keeps it off any MPS daemon that the machine already runs.
        return self._spawn(
            name, command, CUDA_VISIBLE_DEVICES=self.gpu, CUDA_MPS_PIPE_DIRECTORY=self.folder, **variables
        )


class Mps(Sharing):
    CONTROL = "nvidia-cuda-mps-control"

    def _start_daemon(self) -> None:
        self.environment |= {
            "CUDA_VISIBLE_DEVICES": self.gpu,
            "CUDA_MPS_PIPE_DIRECTORY": self.folder,
            "CUDA_MPS_LOG_DIRECTORY": self.folder,
        }
        try:
            quiet = subprocess.DEVNULL  # the daemon would hold a pipe open
            subprocess.run(
                [self.CONTROL, "-d"], env=self.environment, stdin=quiet, stdout=quiet, stderr=quiet, check=True
            )
        except (OSError, subprocess.CalledProcessError) as error:
            raise BenchError(f"MPS did not start ({error}); see `cotenant doctor`") from error

    def start(self, program: str, percentage: int | None = None) -> Worker:
        if percentage is None:
            return self._spawn(program, command_of(program))
        limit = str(percentage)
        return self._spawn(f"{program}@{limit}", command_of(program), CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=limit)

    def run(self, name: str, command: Sequence[str]) -> Worker:
        return self._spawn(name, command)

    def _control(self, line: str) -> str:
        return self._output_of([self.CONTROL], f"{line}\n")

    def _end_by_force(self, worker: Worker) -> None:
        for server in self._control("get_server_list").split():
            self._control(f"terminate_client {server} {worker.process.pid}")
        worker.process.kill()

    def _stop_daemon(self) -> None:
        self._control("quit")


class Cotenant(Sharing):
    """A private daemon that has learned nothing yet."""

    PROGRAM = str(BIN / "cotenant")

    def __init__(self, gpu: str, confines: bool = False, isolates: bool = False) -> None:
        super().__init__(gpu)
        self.domain_option = "--isolate" if isolates else "--trust"
        if confines:
            self.environment["COTENANT_ALWAYS_PARTITION"] = "1"

    def _start_daemon(self) -> None:
        self.environment["COTENANT_HOME"] = self.folder
        self.command("daemon", "start")

    def start(self, program: str) -> Worker:
        return self.run(program, command_of(program))

    def run(self, name: str, command: Sequence[str], **variables: str) -> Worker:
        return self.run_with([], name, command, **variables)

    def run_with(self, options: Sequence[str], name: str, command: Sequence[str], **variables: str) -> Worker:
        """The job shares an MPS server, as it would once its code had run for a while, unless it has --isolate."""
        domain = [] if "--isolate" in options else [self.domain_option]
        run = [self.PROGRAM, "run", "--name", name, "--gpu", self.gpu, *domain, *options, "--"]
        return self._spawn(name, [*run, *command], **variables)

    def command(self, *arguments: str) -> str:
        return self._output_of([self.PROGRAM, *arguments])

    def report(self, *arguments: str) -> Any:
        return json.loads(self.command(*arguments, "--json"))

    def jobs(self, workers: Sequence[Worker]) -> list[dict[str, Any]]:
        """The workers' entries in `ps`. A job outside cotenant's control would make its figures meaningless."""
        listed = {job["name"]: job for job in self.report("ps")["jobs"]}
        for worker in workers:
            job = listed.get(worker.name)
            if not job or not job["attached"] or job["escapes"]:
                raise BenchError(f"{worker.name} is not under cotenant's control: {job}")
        return [listed[worker.name] for worker in workers]

    def plan(self) -> dict[str, Any]:
        """The card's entry in `explain`."""
        cards = self.report("explain")["cards"]
        idle = {"settled": True, "busy_jobs": []}
        return next((card for card in cards if card["busy_jobs"]), idle)

    def resize(self, worker: Worker, sms: int | str) -> None:
        self.command("resize", worker.name, "--sms", str(sms))

    def _end_by_force(self, worker: Worker) -> None:
        self.command("cancel", worker.name)

    def _stop_daemon(self) -> None:
        """It refuses until it has seen every job end, which can be a moment after they have."""
        deadline = time.monotonic() + DAEMON_STOP_TIMEOUT_S
        while time.monotonic() < deadline:
            with contextlib.suppress(BenchError):
                self.command("daemon", "stop")
                return
            time.sleep(0.1)
        os.kill(self.report("daemon", "status")["pid"], signal.SIGTERM)
        raise BenchError("the daemon would not stop, and was sent SIGTERM")
