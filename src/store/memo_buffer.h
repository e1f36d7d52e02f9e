#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace stepwatch::store {

// Memos in memory. Once it is full it starts again.
class MemoBuffer {
 public:
  using Subject = std::pair<int64_t, std::string>;  // a run and a topic

  std::optional<std::string> find(const Subject& subject) const {
    const auto found = memos_.find(subject);
    return found == memos_.end() ? std::nullopt : std::optional(found->second);
  }

  void put(Subject subject, std::string memo) {
    constexpr size_t kMaxBytes = 64 << 20;
    constexpr size_t kOverhead = 128;
    if (bytes_ > kMaxBytes) take();
    bytes_ += memo.size() + kOverhead;
    memos_[std::move(subject)] = std::move(memo);
  }

  std::map<Subject, std::string> take() {
    bytes_ = 0;
    return std::exchange(memos_, {});
  }

 private:
  std::map<Subject, std::string> memos_;
  size_t bytes_ = 0;
};

}  // namespace stepwatch::store
