"""Answers each line with the seconds that one compute-bound loop takes, launched eagerly and replayed as a graph."""

import statistics
import time

import rounds
import torch
from torch_common import random

left, right, product = random(4096, 2048), random(2048, 4096), random(4096, 4096)


def loop():
    for _ in range(8):
        torch.mm(left, right, out=product)


def seconds(work):
    started = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - started


seconds(loop)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    loop()
seconds(graph.replay)
rounds.reply()
for _ in rounds.commands():
    eager, replayed = zip(*((seconds(loop), seconds(graph.replay)) for _ in range(9)), strict=True)
    rounds.reply(eager=round(statistics.median(eager), 5), graph=round(statistics.median(replayed), 5))
