#pragma once

#include "journal/format.h"

namespace stepwatch::recorder {

// The calling thread's monotonic, CPU and run-queue clocks. The last is kAbsent where the kernel
// keeps no scheduler statistics.
journal::Durations read_thread_clocks();

// To be called in a forked child, whose thread is not the one that the clocks were opened for.
void forget_thread_clocks();

}  // namespace stepwatch::recorder
