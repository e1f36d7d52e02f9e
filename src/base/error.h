#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace stepwatch {

// A failure of the world (input, disk, index), worded for the person who will read it.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace stepwatch
