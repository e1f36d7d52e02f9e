#pragma once

#include <chrono>
#include <functional>
#include <optional>

namespace stepwatch::recorder {

// A detached thread that leaves all signals to the job's own threads. `work` must not throw.
void start_helper_thread(const char* name, std::function<void()> work);

// Nothing if `question` throws or is late. It is then left running, so it must own what it uses.
std::optional<bool> within_deadline(std::chrono::milliseconds deadline,
                                    std::function<bool()> question);

}  // namespace stepwatch::recorder
