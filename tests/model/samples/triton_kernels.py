"""Writes the triton_*.ptx samples beside this file. It needs Triton (they are from 3.6), and no GPU."""

from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


@triton.jit
def softmax(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    at = tl.program_id(0) * width + columns
    row = tl.load(x + at, columns < width, other=-float("inf"))
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, weights / tl.sum(weights, 0), columns < width)


@triton.jit
def total(x, out, n, BLOCK: tl.constexpr):
    sums = tl.zeros((BLOCK,), tl.float32)
    for start in range(tl.program_id(0) * BLOCK, n, tl.num_programs(0) * BLOCK):
        at = start + tl.arange(0, BLOCK)
        sums += tl.load(x + at, at < n, other=0.0)
    tl.atomic_add(out, tl.sum(sums, 0))


@triton.jit
def matmul(a, b, c, n, BLOCK: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) // (n // BLOCK) * BLOCK + tl.arange(0, BLOCK)
    columns = tl.program_id(0) % (n // BLOCK) * BLOCK + tl.arange(0, BLOCK)
    sums = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, n, DEPTH):
        k = start + tl.arange(0, DEPTH)
        sums += tl.dot(tl.load(a + rows[:, None] * n + k[None, :]), tl.load(b + k[:, None] * n + columns[None, :]))
    tl.store(c + rows[:, None] * n + columns[None, :], sums.to(tl.float16))


def write(kernel, types, **constants):
    signature = dict(zip(kernel.arg_names, [*types, *["constexpr"] * len(constants)], strict=True))
    aligned = {(i,): [["tt.divisibility", 16]] for i in range(len(types))}
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    folder = Path(__file__).resolve().parent
    text = compiled.asm["ptx"].replace(str(folder), ".").replace(str(Path(triton.__file__).parent), "triton")
    (folder / f"triton_{kernel.__name__}.ptx").write_text(text)
    print(kernel.__name__, "needs", compiled.metadata.shared, "bytes of shared memory")


write(add, ["*fp32"] * 3 + ["i32"], BLOCK=1024)
write(softmax, ["*fp32"] * 2 + ["i32"], BLOCK=1024)
write(total, ["*fp32"] * 2 + ["i32"], BLOCK=1024)
write(matmul, ["*fp16"] * 3 + ["i32"], BLOCK=64, DEPTH=32)
