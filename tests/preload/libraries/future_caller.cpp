// Stands for a library that is linked against a newer driver than cotenant knows.
#include <cuda.h>

extern "C" {

CUresult cuEmulatedFutureWrite(CUdeviceptr cell, unsigned value, CUstream stream);

CUresult call_future_write(CUdeviceptr cell, unsigned value, CUstream stream) {
  return cuEmulatedFutureWrite(cell, value, stream);
}
}
