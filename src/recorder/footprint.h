#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace stepwatch::recorder {

// The cache lines that a call touches. A training step pushes them all out of the caches, and the
// call would then wait for one after the other. Asked for together, they arrive together. A line
// that has since been freed does no harm.
class Footprint {
 public:
  // Lines that do not fit are left out.
  void add(const void* memory, size_t bytes = 1) {
    const auto first = reinterpret_cast<uintptr_t>(memory);
    for (uintptr_t line = first / kLineBytes * kLineBytes; line < first + bytes;
         line += kLineBytes) {
      if (count_ < lines_.size() &&
          !std::ranges::contains(lines_.begin(), lines_.begin() + count_, line))
        lines_[count_++] = line;
    }
  }

  // The beginning of each function.
  template <typename... Functions>
  void add_code(Functions*... functions) {
    (add(reinterpret_cast<const void*>(functions), 3 * kLineBytes), ...);
  }

  void prefetch() const {
    for (size_t i = 0; i < count_; ++i) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(lines_[i]));
    }
  }

 private:
  static constexpr size_t kLineBytes = 64;

  size_t count_ = 0;
  std::array<uintptr_t, 127> lines_{};
};

}  // namespace stepwatch::recorder
