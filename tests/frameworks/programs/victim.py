"""victim.py default|checkpoint: keeps the GPU busy, never waiting for it to empty, until a signal ends it."""

import select
import signal
import sys

import rounds
import torch
import torch_common

torch_common.be_deterministic()
weights = torch_common.random(4096, 4096)


def state():
    return rounds.digest(torch_common.on_host([(weights @ weights)[::64]]))


def save_checkpoint(*_):
    rounds.reply(checkpoint=state())
    sys.exit(0)


def queue_work():
    for _ in range(10):
        torch.mm(weights, weights)
    return torch.cuda.current_stream().record_event()


if sys.argv[1] == "checkpoint":
    signal.signal(signal.SIGINT, save_checkpoint)
    signal.signal(signal.SIGTERM, save_checkpoint)
else:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    sys.tracebacklimit = 0

rounds.reply(digest=state())
if next(rounds.commands(), None):
    older = queue_work()
    rounds.reply(in_flight=not older.query())
    while not select.select([sys.stdin], [], [], 0)[0]:
        newer = queue_work()
        older.synchronize()
        older = newer
    torch.cuda.synchronize()
