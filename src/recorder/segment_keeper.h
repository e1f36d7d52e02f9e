#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "recorder/disk.h"

namespace stepwatch::recorder {

// Does a journal's disk work on two helper threads: one keeps a spare segment ready, the other
// seals full ones. They are two so that a slow fsync never delays the next segment. Each holds a
// reference to the keeper, so one that is stuck on a dead disk can be left behind.
class SegmentKeeper final : public journal::SegmentSupply,
                            public std::enable_shared_from_this<SegmentKeeper> {
 public:
  static constexpr std::chrono::milliseconds kTick{250};
  static constexpr std::chrono::seconds kSpareDeadline{2};
  static constexpr std::chrono::seconds kCloseDeadline{5};

  // A spool is emptied segment by segment, so its segments are joined only where they arrive.
  SegmentKeeper(fs::path journal, std::shared_ptr<Disk> disk, bool is_in_spool = false);

  // `on_tick` runs every kTick on a helper thread.
  void start(std::function<void()> on_tick);

  // Waits up to kSpareDeadline for a spare that is late. After a failure or a missed deadline it
  // does not wait again until the disk has recovered.
  std::unique_ptr<journal::Segment> next() override;
  void retire(std::unique_ptr<journal::Segment> segment, size_t used_bytes) override;

  // If the disk has refused a segment, this tries again now, rather than at the next tick.
  void retry_now();

  // Whether `next` would return at once.
  bool may_append_without_waiting() const;

  // The kernel write-protects a page when it writes it out. This makes the pages just ahead of the
  // writer writable again, so that `log` takes no page fault. For `on_tick` only, since that thread
  // is the one that unmaps segments.
  void prefault_ahead(journal::Offset writer) const;

  // Whether the spool has been deleted under the writer, which should then begin a new segment. The
  // one that it hands back is put back on the disk. Each is reported once.
  bool take_deletion() { return is_deleted_.exchange(false); }

  // How many values another program has destroyed since the last call, in segments that were
  // waiting to be sealed. `await_counts` hurries those that still wait, for up to a second.
  uint64_t take_destroyed() { return destroyed_.exchange(0); }
  void await_counts();

  // Why there is no segment to be had.
  std::string failure() const;

  // Seals what has been retired. Waits up to kCloseDeadline.
  void close();

 private:
  void reserve_segments(const std::function<void()>& on_tick);
  void reserve_spare(std::unique_lock<std::mutex>& lock);
  void unmap_retired(std::unique_lock<std::mutex>& lock);
  void seal_segments();
  void seal_and_count_destroyed(uint32_t number, uint64_t values);
  void spawn(const char* name, std::function<void()> work);

  const fs::path journal_;
  const std::shared_ptr<Disk> disk_;
  const bool is_in_spool_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::unique_ptr<journal::Segment> spare_;
  std::vector<std::pair<std::unique_ptr<journal::Segment>, size_t>>
      retired_;  // with the bytes used
  journal::Segment* current_ = nullptr;
  std::atomic<bool> is_deleted_{false};
  std::map<uint32_t, uint64_t> values_to_count_;  // by segment, until it is sealed
  std::atomic<uint64_t> destroyed_{0};
  bool is_hurried_ = false;
  uint32_t created_ = 0;
  uint32_t sealable_ = 0;  // segments below this number are written no more
  std::chrono::steady_clock::time_point last_turnover_;
  std::string failure_;
  Pace pace_ = Pace::kSteady;
  bool was_refused_ = false;
  bool closing_ = false;
  bool reserving_ = true;
  int threads_ = 0;
};

}  // namespace stepwatch::recorder
