// Gets the stacks of all Python threads, as faulthandler writes them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace stepwatch::recorder {

// Calls its argument while no other thread runs Python code. It may wait for ever.
using WithInterpreterLock = void (*)(const std::function<void()>&);

// A descriptor for `set_stack_source`, or -1.
int open_stack_memory();

// The present handler of `signal` writes all stacks to `descriptor`. Signal 0 withdraws it.
void set_stack_source(int signal, int descriptor, WithInterpreterLock with_lock);

// For a helper thread, and one at a time. Nothing if there is no source, or the program has taken
// the signal for itself.
std::optional<std::string> dump_stacks();

// The same for a signal handler on a thread that has crashed. The text is valid until the next
// call, and empty if there is none.
std::string_view dump_stacks_after_crash();

}  // namespace stepwatch::recorder
