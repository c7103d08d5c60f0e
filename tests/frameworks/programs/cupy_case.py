import cupy
import numpy as np
import rounds

SOURCE = """
extern "C" __global__ void shuffle(const float* in, float* out, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[(i * 33 + 7) % count] + 0.5f * in[i];
}
"""
shuffle = cupy.RawKernel(SOURCE, "shuffle")
start = np.random.default_rng(0).standard_normal((1024, 1024), dtype=np.float32)
weights = cupy.asarray(start / 32)
side = cupy.cuda.Stream()  # a blocking stream, so the legacy default stream alone keeps the order


def one_round():
    x = cupy.asarray(start)
    shuffled = cupy.empty_like(x)
    for _ in range(50):
        with side:
            shuffle((x.size // 256,), (256,), (x, shuffled, np.int32(x.size)))
        cupy.sin(shuffled @ weights, out=x)
    return [x.get(), x.sum(axis=0).get()]


rounds.serve(one_round)
