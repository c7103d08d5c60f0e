"""pytorch_cases.py CASE: each case sets up, and returns a round that gives the same tensors every time."""

import atexit
import copy
import functools
import sys

import rounds
import torch
import torch_common
from torch import distributed, nn
from torch.utils.data import DataLoader, TensorDataset
from torch_common import DEVICE, random


def mixing(width=1024):
    """A layer that neither fades nor blows up when repeated, so that an error anywhere reaches the result."""
    weights = random(width, width) / width**0.5
    return lambda x: torch.sin(x @ weights + x)


def repeat(times, layer, x):
    for _ in range(times):
        x = layer(x)
    return x


def eager():
    layer, start, libraries = mixing(), random(512, 1024), [torch_common.cublas(), torch_common.aten()]

    def one_round():
        torch.manual_seed(1)
        mixed = repeat(100, lambda x: nn.functional.dropout(layer(x), 0.1), start)
        return [mixed, *(result for work in libraries for result in work())]

    return one_round


def cuda_graphs():
    layer, start = mixing(), random(512, 1024)
    state = start.clone()

    def capture():
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            state.copy_(repeat(5, layer, state))
        return graph

    layer(state)  # cuBLAS must be set up before a capture
    lasting = capture()

    def one_round():
        fresh = capture()
        state.copy_(start)
        for _ in range(30):
            lasting.replay()
            state.mul_(1.5)
            fresh.replay()
        return [state]

    return one_round


def training(model, forward, batches):
    initial = copy.deepcopy(model.state_dict())

    def one_round():
        model.load_state_dict(initial)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
        for inputs, targets in batches():
            optimizer.zero_grad()
            nn.functional.mse_loss(forward(inputs).float(), targets).backward()
            optimizer.step()
        return list(model.state_dict().values())

    return one_round


def perceptron():
    return nn.Sequential(nn.Linear(256, 1024), nn.LayerNorm(1024), nn.GELU(), nn.Linear(1024, 16)).to(DEVICE)


def compiled():
    torch.compiler.config.force_disable_caches = True  # each of the two processes compiles for itself
    model, batch = perceptron(), (random(2048, 256), random(2048, 16))
    return training(model, torch.compile(model, options={"deterministic": True}), lambda: [batch] * 20)


def cudnn_training():
    def block(inputs, outputs):
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]

    model = nn.Sequential(*block(3, 64), *block(64, 128), *block(128, 128), nn.Flatten(), nn.Linear(128 * 8 * 8, 16))
    model.to(DEVICE, memory_format=torch.channels_last)
    batch = random(64, 3, 64, 64).contiguous(memory_format=torch.channels_last), random(64, 16)
    return training(model, torch.autocast(DEVICE, torch.bfloat16)(model.forward), lambda: [batch] * 5)


def several_streams():
    layer, start = mixing(), random(512, 1024).cpu().pin_memory()
    staging = torch.empty_like(start).pin_memory()
    streams = [torch.cuda.Stream(priority=priority) for priority in (0, -1, 0)]

    def one_round():
        main = torch.cuda.current_stream()
        x = start.to(DEVICE, non_blocking=True)
        for _ in range(10):
            branches = []
            for depth, stream in enumerate(streams, start=1):
                stream.wait_stream(main)
                with torch.cuda.stream(stream):
                    branches.append(repeat(depth, layer, x))
                x.record_stream(stream)
            for stream, branch in zip(streams, branches, strict=True):
                main.wait_stream(stream)
                branch.record_stream(main)
            staging.copy_(sum(branches), non_blocking=True)
            x = staging.to(DEVICE, non_blocking=True)
        return [x]

    return one_round


def allocation_churn():
    layer, start = mixing(), random(512, 1024)

    def one_round():
        x = start
        for copies in (1, 16, 3, 32, 7):
            x = repeat(10, layer, layer(x.repeat(copies, 1))[-512:])
            torch.cuda.empty_cache()
        return [x]

    return one_round


def loader(start_method):
    model = perceptron()
    batches = DataLoader(
        TensorDataset(torch.randn(1024, 256), torch.randn(1024, 16)),
        batch_size=64,
        num_workers=2,
        pin_memory=True,
        multiprocessing_context=start_method,
        persistent_workers=start_method != "fork",  # the others import PyTorch anew, which takes seconds
    )

    def on_device():
        for batch in batches:
            yield from [[part.to(DEVICE, non_blocking=True) for part in batch]] * 4

    return training(model, model, on_device)


def nccl():
    card = torch.device(DEVICE, 0)
    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1, device_id=card)
    atexit.register(distributed.destroy_process_group)
    layer, start = mixing(), random(512, 1024)

    def reduced(x):
        x = layer(x)
        distributed.all_reduce(x, distributed.ReduceOp.AVG, async_op=True).wait()
        gathered = torch.empty_like(x)
        distributed.all_gather_into_tensor(gathered, x)
        return gathered

    return lambda: [repeat(30, reduced, start)]


def math_libraries():
    libraries = [torch_common.LIBRARIES[name]() for name in ("cufft", "cusolver", "cusparse", "cudnn")]
    return lambda: [result for work in libraries for result in work()]


CASES = {
    case.__name__: case
    for case in (eager, cuda_graphs, compiled, cudnn_training, several_streams, allocation_churn, nccl, math_libraries)
} | {f"loader_{method}": functools.partial(loader, method) for method in ("fork", "spawn", "forkserver")}

if __name__ == "__main__":
    torch_common.be_deterministic()
    chosen = CASES[sys.argv[1]]()
    rounds.serve(lambda: torch_common.on_host(chosen()))
