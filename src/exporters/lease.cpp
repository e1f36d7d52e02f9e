#include "exporters/lease.h"

#include "base/clock.h"
#include "journal/header.h"

namespace stepwatch::exporters {
namespace {

constexpr int64_t kRenewalNs = 10 * kNanosPerSecond;
constexpr int64_t kExpiryNs = 60 * kNanosPerSecond;
constexpr std::string_view kGivenUp = "free";

std::string this_holder() {
  journal::Header header = journal::new_header("", "");
  describe_this_process(header);
  return encode(header);
}

bool is_gone(const std::string& note) {
  const auto holder = journal::decode_header(note);
  return note == kGivenUp || (holder && liveness(holder->machine, holder->process,
                                                 holder->start_unix_ns) == Liveness::kDead);
}

}  // namespace

bool Lease::hold() {
  const int64_t now_ns = monotonic_ns();
  if (is_held_ && now_ns - since_ns_ < kRenewalNs) return true;
  if (!is_held_) {
    const journal::Turns::Turn latest = turns_.latest();
    if (std::exchange(number_, latest.number) != latest.number) since_ns_ = now_ns;
    if (latest.number > 0 && !is_gone(latest.note) && now_ns - since_ns_ < kExpiryNs) return false;
  }
  is_held_ = turns_.take_after(number_, this_holder());
  number_ += is_held_ ? 1 : 0;
  since_ns_ = now_ns;
  return is_held_;
}

void Lease::give_up() {
  if (std::exchange(is_held_, false)) turns_.take_after(number_, kGivenUp);
}

}  // namespace stepwatch::exporters
