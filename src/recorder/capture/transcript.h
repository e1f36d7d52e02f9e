#pragma once

#include <functional>

#include "journal/format.h"
#include "recorder/capture/line_cutter.h"
#include "recorder/secrets/in_text.h"

namespace stepwatch::recorder {

struct Line {
  journal::Stream stream;
  int64_t unix_ns;
  std::string text;
  uint64_t left_out = 0;  // how many lines this one stands for, if it is of kStepwatch
};

// The line that says so.
Line note_of_left_out(uint64_t count, int64_t unix_ns, std::string_view reason);

// Decides which lines of a process's output are kept, and removes secrets from them.
//
// A process may print kBurstLines at once, and earns kLinesPerSecond more. Past that it floods, and
// only the last kLinesPerSecond of each second are kept, since the last lines explain a crash.
//
// It holds no pointers, so that it can lie in memory that two processes share.
class Transcript {
 public:
  static constexpr double kBurstLines = 20'000;
  static constexpr size_t kLinesPerSecond = 50;
  // A line counts once more for each time that it has this many bytes.
  static constexpr size_t kBytesOfALine = 500;

  using Keep = std::function<void(Line)>;

  // `now_ns` is monotonic.
  void add(journal::Stream stream, std::string_view bytes, int64_t now_ns, const Keep& keep);
  // Call it a few times a second.
  void tick(int64_t now_ns, const Keep& keep);
  // Keeps all that is held back, also lines that have not ended.
  void flush(const Keep& keep);

 private:
  struct HeldLine {
    journal::Stream stream;
    int64_t unix_ns;
    size_t size;
    std::array<char, 2 * kBytesOfALine> text;
  };

  void admit(journal::Stream stream, const std::string& text, int64_t now_ns, const Keep& keep);
  void release_held(const Keep& keep);

  std::array<LineCutter, 2> cutters_{};
  std::array<PrivateKeyLines, 2> keys_{};
  double allowance_ = kBurstLines;
  int64_t earned_until_ns_ = 0;
  std::array<HeldLine, kLinesPerSecond> held_{};  // a ring
  uint64_t flooded_ = 0;                          // the lines since the ring was last emptied
};

}  // namespace stepwatch::recorder
