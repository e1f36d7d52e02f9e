#pragma once

#include <stepwatch/stepwatch.h>

#include <cstring>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/bytes.h"
#include "journal/names.h"

namespace stepwatch::recorder {

// How to store a log call with one particular sequence of keys.
struct KeyPlan {
  std::vector<std::string> keys;
  std::vector<uint16_t> kept;  // positions in the call of the values to store
  journal::NameList names;
  uint16_t invalid = 0;
  uint16_t over_limit = 0;
  KeyPlan* followed_by = nullptr;

  bool fits(std::span<const Metric> metrics) const {
    if (metrics.size() != keys.size()) return false;
    for (size_t i = 0; i < metrics.size(); ++i) {
      if (!same_key(metrics[i].key, keys[i])) return false;
    }
    return true;
  }

 private:
  // Most keys are one or two words long, where a call to memcmp costs more than the comparison.
  static bool same_key(std::string_view a, std::string_view b) {
    const size_t size = a.size();
    if (size != b.size()) return false;
    if (size < 8 || size > 16) return a == b;
    return ((load<uint64_t>(a.data()) ^ load<uint64_t>(b.data())) |
            (load<uint64_t>(&a[size - 8]) ^ load<uint64_t>(&b[size - 8]))) == 0;
  }
};

// Gives keys and phase names their ids, in bounded memory. Not thread-safe.
class KeyTable {
 public:
  static constexpr size_t kMaxKeys = 50'000;
  static constexpr size_t kMaxPhases = 1'000;

  explicit KeyTable(std::vector<std::string> ignore_keys) : ignore_keys_(std::move(ignore_keys)) {}

  // For kMaxNamesInList metrics at most. Valid until the next call. A training loop repeats its
  // calls in order, so the plan that followed last time is tried first.
  KeyPlan& plan_for(std::span<const Metric> metrics) {
    KeyPlan* const guess = latest_ != nullptr ? latest_->followed_by : nullptr;
    latest_ = guess != nullptr && guess->fits(metrics) ? guess : &look_up(metrics);
    return *latest_;
  }

  const KeyPlan* likely_plan() const { return latest_ != nullptr ? latest_->followed_by : nullptr; }

  bool has_key(std::string_view key) const;

  // Valid for the table's life. Null past kMaxPhases names.
  journal::NameList* phase(std::string_view name);
  // The same, for a wait with its group, operation and members.
  journal::NameList* wait(std::span<const std::string_view, 4> names);

 private:
  KeyPlan& look_up(std::span<const Metric> metrics);
  KeyPlan make_plan(std::span<const Metric> metrics);

  std::vector<std::string> ignore_keys_;
  std::unordered_map<std::string, KeyPlan> plans_;
  size_t plan_bytes_ = 0;
  KeyPlan* latest_ = nullptr;
  std::unordered_set<size_t> key_hashes_;
  std::unordered_map<std::string, journal::NameList> phases_;
  std::unordered_map<std::string, journal::NameList> waits_;
  std::string lookup_;
  uint32_t next_id_ = 1;
};

}  // namespace stepwatch::recorder
