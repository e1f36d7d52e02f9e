#pragma once

#include <algorithm>
#include <random>

namespace stepwatch::net {

// Waits that double after each failure, spread so that a thousand nodes do not retry together.
class Backoff {
 public:
  Backoff(double first_seconds, double most_seconds) : first_(first_seconds), most_(most_seconds) {}

  double next_seconds() {
    current_ = std::clamp(2 * current_, first_, most_);
    return std::uniform_real_distribution(current_ / 2, current_)(random_);
  }

  void reset() { current_ = 0; }

 private:
  double first_;
  double most_;
  double current_ = 0;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace stepwatch::net
