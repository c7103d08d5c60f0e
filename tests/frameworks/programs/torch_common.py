"""PyTorch in its deterministic mode, and a little work for each of NVIDIA's libraries."""

import os
import warnings

import torch
from torch import nn

DEVICE = "cuda"


def be_deterministic():
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    warnings.filterwarnings("ignore", message="Sparse")
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    torch.backends.cuda.preferred_linalg_library("cusolver")
    torch.manual_seed(0)


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, device=DEVICE)


def on_host(tensors):
    exact = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor for tensor in tensors)
    return [tensor.detach().cpu().numpy() for tensor in exact]


def cublas():
    squares = [random(512, 512, dtype=dtype) for dtype in (torch.bfloat16, torch.float32, torch.float64)]
    thin, wide = random(8, 4096, dtype=torch.bfloat16), random(4096, 4096, dtype=torch.bfloat16)
    batch = random(16, 64, 64)
    return lambda: [
        *(square @ square for square in squares),
        nn.functional.linear(thin, wide, wide[0]),
        (wide @ wide)[::64],
        batch @ batch,
        squares[1] @ squares[1][0],
    ]


def cudnn():
    layers = nn.Sequential(nn.Conv2d(16, 32, 3), nn.BatchNorm2d(32), nn.Conv2d(32, 32, 3, stride=2)).to(DEVICE)
    recurrent = nn.LSTM(64, 64, num_layers=2).to(DEVICE)
    images, sequence = random(32, 16, 32, 32), random(16, 8, 64)

    def work():
        loss = layers(images).square().mean() + recurrent(sequence)[0].square().mean()
        return torch.autograd.grad(loss, [*layers.parameters(), *recurrent.parameters()])

    return work


def cufft():
    plane, awkward = random(512, 512), random(8, 10007)
    return lambda: [torch.fft.irfft2(torch.fft.rfft2(plane) * 0.5), torch.fft.fft(awkward)]


def cusolver():
    general, sides = random(256, 256), random(256, 4)
    positive = general @ general.T + 256 * torch.eye(256, device=DEVICE)
    return lambda: [
        torch.linalg.cholesky(positive),
        torch.linalg.solve(positive, sides),
        torch.linalg.qr(general).R,
        torch.linalg.eigvalsh(positive.double()),
    ]


def cusparse():
    # Sums of small whole numbers are exact in any order, which cuSPARSE does not promise to keep.
    sparse = (random(2048, 2048) * 0.25).round().to_sparse_csr()
    dense, vector = random(2048, 64).round(), random(2048).round()
    return lambda: [sparse @ dense + 0.0, sparse @ vector + 0.0]


def aten():
    values, heads = random(256, 1024), random(4, 8, 256, 64, dtype=torch.bfloat16)
    rows = torch.randint(256, (256,), device=DEVICE)
    return lambda: [
        nn.functional.layer_norm(values, (1024,)).softmax(1).sum(0),
        values.flatten().sort().values,
        values.topk(8).values,
        (values > 0).flatten().cumsum(0),
        (values > 2).nonzero(),
        values.index_add(0, rows, values),
        nn.functional.scaled_dot_product_attention(heads, heads, heads),
    ]


LIBRARIES = {make.__name__: make for make in (cublas, cudnn, cufft, cusolver, cusparse, aten)}
