// The launch path: from a grant to the stream that a kernel or a graph runs on.
#pragma once

#include "preload/tenancy.hpp"

namespace cotenant::preload {

CUresult launch_kernel(Tenancy& tenancy, const Call& call);
CUresult launch_graph(Tenancy& tenancy, const Call& call);

}  // namespace cotenant::preload
