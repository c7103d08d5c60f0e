"""Scrambles arrays with one kernel. It starts in half a second, where PyTorch takes five, and it also runs emulated.

arrays.py              takes the commands of model.py
arrays.py plain|pool   the same, but each step also allocates and frees in that way
arrays.py SIZE STEPS   runs by itself, and SIGUSR1 suspends or resumes it
"""

import ctypes
import signal
import sys

from bench.common.card import is_emulated
from bench.swap.programs import driver
from bench.swap.programs.driver import Word

ARRAY_BYTES = 64 << 20
ARRAYS_IN_STEP = 32
# The driver takes a third longer over a buffer at some addresses, which a lone one would hit or miss by chance.
ARRAYS_AT_ONCE = 8
FACTOR = 6364136223846793005
KERNEL = f""".version 7.0
.target sm_70
.address_size 64
.visible .entry scramble(.param .u64 words)
{{
  .reg .b32 %index, %thread;
  .reg .b64 %at, %word, %salt;
  ld.param.u64 %at, [words];
  mov.u32 %index, %ctaid.x;
  mov.u32 %thread, %tid.x;
  mad.lo.u32 %index, %index, 256, %thread;
  mad.wide.u32 %at, %index, 8, %at;
  mad.wide.u32 %salt, %index, 2, 1;
  ld.u64 %word, [%at];
  add.u64 %word, %word, %salt;
  mul.lo.u64 %word, %word, {FACTOR};
  st.u64 [%at], %word;
  ret;
}}
""".encode()


class Program:
    def __init__(self, allocator: str = "") -> None:
        driver.start()
        module, self.kernel = Word(), Word()
        driver.call("cuModuleLoadData", ctypes.byref(module), KERNEL)
        driver.call("cuModuleGetFunction", ctypes.byref(self.kernel), module, b"scramble")
        self.allocator = allocator
        self.arrays: list[Word] = []
        self.first_words: list[int] = []
        self.launches = 0

    def launch(self, array: Word) -> None:
        arguments = (ctypes.c_void_p * 1)(ctypes.addressof(array))
        driver.call("cuLaunchKernel", self.kernel, ARRAY_BYTES // 2048, 1, 1, 256, 1, 1, 0, None, arguments, None)

    def scramble(self, count: int) -> None:
        for _ in range(count):
            index = self.launches % len(self.arrays)
            self.launch(self.arrays[index])
            self.launches += 1
            if not is_emulated():
                self.first_words[index] = (self.first_words[index] + 1) * FACTOR % 2**64
        driver.call("cuCtxSynchronize")

    def load(self, size: int) -> None:
        for number in range(1, 1 + max(1, size // ARRAY_BYTES)):
            self.arrays.append(driver.allocate(ARRAY_BYTES))
            driver.call("cuMemcpyHtoD_v2", self.arrays[-1], ctypes.byref(Word(number)), Word(8))
            self.first_words.append(number)
        self.scramble(len(self.arrays))

    def ask(self) -> dict[str, object]:
        word = Word()
        for array, expected in zip(self.arrays, self.first_words, strict=True):
            driver.call("cuMemcpyDtoH_v2", ctypes.byref(word), array, Word(8))
            if word.value != expected:
                sys.exit("arrays computed a WRONG RESULT")
        return {"answer": len(self.arrays)}

    def step(self) -> None:
        for _ in range(ARRAYS_IN_STEP // ARRAYS_AT_ONCE if self.allocator == "plain" else 0):
            for scratch in [driver.allocate(ARRAY_BYTES) for _ in range(ARRAYS_AT_ONCE)]:
                self.launch(scratch)
                driver.call("cuMemFree_v2", scratch)
        for _ in range(ARRAYS_IN_STEP if self.allocator == "pool" else 0):
            driver.call("cuMemAllocAsync", ctypes.byref(scratch := Word()), Word(ARRAY_BYTES), None)
            self.launch(scratch)
            driver.call("cuMemFreeAsync", scratch, None)
        self.scramble(1 if self.allocator else ARRAYS_IN_STEP)


def run_by_itself(size: int, steps: int) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    program = Program()
    program.load(size)
    print("{}", flush=True)
    for _ in range(steps):
        program.step()
        if signal.sigtimedwait([signal.SIGUSR1], 0):
            for change in (driver.suspend, lambda: signal.sigwait([signal.SIGUSR1]), driver.resume):
                change()
                print("{}", flush=True)
    program.ask()


if __name__ == "__main__" and len(sys.argv) == 3:
    run_by_itself(*map(int, sys.argv[1:]))
elif __name__ == "__main__":
    served = Program(*sys.argv[1:])
    driver.serve_steps(served.step, load=served.load, ask=served.ask, load_training=served.load)
