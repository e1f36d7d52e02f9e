#include "recorder/capture/transcript.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "recorder/redact.h"
#include "recorder/secrets/looks.h"

namespace stepwatch::recorder {

using journal::Stream;

Line note_of_left_out(uint64_t count, int64_t unix_ns, std::string_view reason) {
  return {Stream::kStepwatch, unix_ns,
          fmt::format("[{} dropped here: {}]", counted(count, "line"), reason), count};
}

void Transcript::add(Stream stream, std::string_view bytes, int64_t now_ns, const Keep& keep) {
  tick(now_ns, keep);
  const size_t i = stream == Stream::kStdout ? 0 : 1;
  while (auto text = cutters_[i].next_line(bytes)) {
    if (keys_[i].is_in_key(*text)) text = kRedacted;
    admit(stream, *text, now_ns, keep);
  }
}

void Transcript::tick(int64_t now_ns, const Keep& keep) {
  const double seconds = seconds_between(earned_until_ns_, now_ns);
  if (flooded_ > 0 && seconds < 1) return;
  const auto held = static_cast<double>(std::min<uint64_t>(flooded_, held_.size()));
  allowance_ = std::min(allowance_ + kLinesPerSecond * seconds - held, kBurstLines);
  earned_until_ns_ = now_ns;
  release_held(keep);
}

void Transcript::flush(const Keep& keep) {
  release_held(keep);
  for (size_t i = 0; const Stream stream : {Stream::kStdout, Stream::kStderr}) {
    if (const auto text = cutters_[i++].take_unfinished())
      keep({stream, unix_ns(), redact_text(*text)});
  }
}

void Transcript::admit(Stream stream, const std::string& text, int64_t now_ns, const Keep& keep) {
  const size_t cost = 1 + text.size() / kBytesOfALine;
  if (flooded_ == 0 && allowance_ >= static_cast<double>(cost)) {
    allowance_ -= static_cast<double>(cost);
    return keep({stream, unix_ns(), redact_text(text)});
  }
  if (flooded_ == 0) earned_until_ns_ = now_ns;
  HeldLine& held = held_[flooded_++ % held_.size()];
  held.stream = stream;
  held.unix_ns = unix_ns();
  held.size = text.copy(held.text.data(), held.text.size());
}

void Transcript::release_held(const Keep& keep) {
  const uint64_t end = std::exchange(flooded_, 0);
  const uint64_t first = end - std::min<uint64_t>(end, held_.size());
  if (first > 0) {
    keep(note_of_left_out(first, held_[first % held_.size()].unix_ns,
                          fmt::format("of a flood, {} lines a second are kept", kLinesPerSecond)));
  }
  for (uint64_t i = first; i < end; ++i) {
    const HeldLine& held = held_[i % held_.size()];
    keep({held.stream, held.unix_ns, redact_text({held.text.data(), held.size})});
  }
}

}  // namespace stepwatch::recorder
