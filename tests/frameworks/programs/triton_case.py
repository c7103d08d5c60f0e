import rounds
import torch
import torch_common
import triton
import triton.language as tl

SIDE = 2048
TILE = 64


@triton.jit
def sine_of_product(left, right, out, side: tl.constexpr, tile: tl.constexpr):
    along = tl.arange(0, tile)
    rows = (tl.program_id(0) * tile + along)[:, None]
    columns = (tl.program_id(1) * tile + along)[None, :]
    sums = tl.zeros((tile, tile), dtype=tl.float32)
    for k in range(0, side, tile):
        sums += tl.dot(
            tl.load(left + rows * side + k + along[None, :]), tl.load(right + (k + along[:, None]) * side + columns)
        )
    tl.store(out + rows * side + columns, tl.sin(sums).to(tl.float16))


torch.manual_seed(0)
start = torch_common.random(SIDE, SIDE, dtype=torch.float16)
weights = torch_common.random(SIDE, SIDE, dtype=torch.float16) / 20


def one_round():
    x, y = start.clone(), torch.empty_like(start)
    for _ in range(200):
        sine_of_product[SIDE // TILE, SIDE // TILE](x, weights, y, SIDE, TILE)
        x, y = y, x
    return torch_common.on_host([x[::16]])


rounds.serve(one_round)
