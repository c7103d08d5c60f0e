"""Given a library's name, runs its work under the profiler and answers {stream: {kernel: count}}."""

import collections
import json
import tempfile
from pathlib import Path

import rounds
import torch
import torch_common


def kernels_of(work):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True) as profiler:
        work()
        torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(trace))
        events = json.loads(trace.read_text())["traceEvents"]
    by_stream = collections.defaultdict(collections.Counter)
    for event in events:
        if event.get("cat") == "kernel":
            by_stream[str(event["args"]["stream"])][event["name"].removeprefix("void ")] += 1
    return by_stream


torch_common.be_deterministic()
libraries = {name: make() for name, make in torch_common.LIBRARIES.items()}
kernels_of(lambda: [work() for work in libraries.values()])  # loads the libraries and the profiler
rounds.reply()
for name in rounds.commands():
    rounds.reply(**kernels_of(libraries[name]))
