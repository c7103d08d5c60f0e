"""How long memory takes to move: out and back, from one job to another, and for a request."""

import random
import time

from bench.common.card import is_emulated
from bench.common.errors import BenchError
from bench.swap.stage import GIB, MIB, Model, Stage, await_all, command, tell

MODEL_GIB = 16
SERVED_GIB = 10
REQUESTS = 24
REST_S = 0.4  # between two requests
IDLE_S = 1.6  # after which a job of MODEL_GIB counts as idle
SLACK = 256 * MIB


def out_and_back(stage: Stage) -> None:
    size = stage.scaled(MODEL_GIB)
    [job], bare = stage.start(["model"]), stage.bare.run("bare", command("model"))
    pusher = stage.jobs.run_with(["--priority", "1"], "pusher", command("ballast"))
    await_all(job, bare, pusher)
    if not is_emulated():
        model = Model(bare, size)
        out_s, back_s = (tell(bare, word)["seconds"] for word in ("suspend", "resume"))
        back_s += model.added_s()
        stage.results.record("checkpoint", f"out {out_s:.2f} s, back {back_s:.2f} s", out_s=out_s, back_s=back_s)
    stage.bare.end([bare])

    model = Model(job, size)
    time.sleep(1)  # for the job to survey its memory
    stage.leave(SLACK)
    margin = max(64 * MIB, stage.scaled(0.25))  # the first move takes some of the card itself
    for turn in range(4):
        pushed = tell(pusher, "take", stage.card.free_bytes() + stage.figures("movable_bytes")["model"] - margin)
        time.sleep(REST_S)  # `ps` has the daemon's latest reading
        moved = stage.figures("swapped_bytes")["model"]
        if pushed["result"] or moved < 0.98 * size - 2 * margin:
            raise BenchError(f"only {moved // MIB} MiB moved: {stage.jobs.command('explain')}")
        tell(pusher, "free")
        out_s, back_s = pushed["seconds"], model.added_s()
        summary = f"{moved / GIB:.1f} GiB: out {out_s:.3f} s, back {back_s:.3f} s"
        stage.results.record("round_trip", summary, first=turn == 0, bytes=moved, out_s=out_s, back_s=back_s)


def wake(stage: Stage, kind: str, model: Model, link: dict[str, float], rest_s: float) -> None:
    came, moved = stage.figures("swapped_bytes")[model.worker.name], sum(stage.figures("moved_bytes").values())
    added_s = model.added_s()
    time.sleep(rest_s)
    left = sum(stage.figures("moved_bytes").values()) - moved
    summary = f"{model.worker.name}: {came / GIB:.1f} GiB in and {left / GIB:.1f} out add {added_s:.3f} s"
    stage.results.record(kind, summary, bytes_in=came, bytes_out=left, added_s=added_s, **link)


def load_in_turn(stage: Stage, names: str, size: int, room: int, rest_s: float, *options: str) -> list[Model]:
    """Each has moved before this returns, so its host memory is ready."""
    workers = stage.start(names, *options)
    await_all(*workers)
    stage.leave(room)
    models = []
    for worker in workers:
        models.append(Model(worker, size))
        time.sleep(rest_s)
    for model in models:
        model.ask()
        time.sleep(rest_s)
    return models


def switches(stage: Stage) -> None:
    link, size = stage.link(), stage.scaled(MODEL_GIB)
    for model in 2 * load_in_turn(stage, "ab", size, size + stage.scaled(1) + SLACK, IDLE_S):
        wake(stage, "switch", model, link, IDLE_S)


def requests(stage: Stage) -> None:
    link, size = stage.link(), stage.scaled(SERVED_GIB)
    models = load_in_turn(stage, "abcd", size, int(4 * size / 1.5), REST_S, "--latency")
    for model in random.Random(1).choices(models, k=REQUESTS):
        wake(stage, "request", model, link, REST_S)
