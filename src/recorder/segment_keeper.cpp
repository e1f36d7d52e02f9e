#include "recorder/segment_keeper.h"

#include <unistd.h>

#include "journal/joined.h"
#include "journal/layout.h"
#include "recorder/guarded_mapping.h"
#include "recorder/helper_thread.h"

namespace stepwatch::recorder {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint32_t kMaxUnsealed = 16;

// Returns the failure's message, or nothing.
std::string attempt(const std::function<void()>& work) {
  try {
    work();
    return {};
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace

SegmentKeeper::SegmentKeeper(fs::path journal, std::shared_ptr<Disk> disk, bool is_in_spool)
    : journal_(std::move(journal)), disk_(std::move(disk)), is_in_spool_(is_in_spool) {}

void SegmentKeeper::start(std::function<void()> on_tick) {
  const std::scoped_lock lock(mutex_);
  failure_ = attempt([&] {
    spawn("sw-reserve", [this, on_tick = std::move(on_tick)] { reserve_segments(on_tick); });
    spawn("sw-seal", [this] { seal_segments(); });
  });
}

void SegmentKeeper::spawn(const char* name, std::function<void()> work) {
  start_helper_thread(name, [self = shared_from_this(), work = std::move(work)] {
    attempt(work);
    const std::scoped_lock lock(self->mutex_);
    --self->threads_;
    self->changed_.notify_all();
  });
  ++threads_;
}

std::unique_ptr<journal::Segment> SegmentKeeper::next() {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, kSpareDeadline, [&] { return spare_ || !failure_.empty(); })) {
    failure_ = journal_.string() + ": the disk does not answer";
  }
  if (!spare_) return nullptr;
  const auto now = Clock::now();
  pace_ = now - std::exchange(last_turnover_, now) < kTick ? Pace::kBurst : Pace::kSteady;
  current_ = spare_.get();
  is_deleted_ = false;
  changed_.notify_all();
  return std::move(spare_);
}

void SegmentKeeper::retire(std::unique_ptr<journal::Segment> segment, size_t used_bytes) {
  const std::scoped_lock lock(mutex_);
  if (segment.get() == current_) current_ = nullptr;
  // The writer has given up a segment with hardly anything in it, so its writes are failing. The
  // next is delayed, or else each record would cost a new file.
  if (segment->memory() == nullptr && used_bytes < journal::kSegmentBytes / 16 && !spare_) {
    failure_ = journal_.string() + ": writes fail";
  }
  values_to_count_[segment->number()] = segment->values();
  retired_.emplace_back(std::move(segment), used_bytes);
  changed_.notify_all();
}

void SegmentKeeper::retry_now() {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(was_refused_, false)) failure_.clear();
  changed_.notify_all();
}

bool SegmentKeeper::may_append_without_waiting() const {
  const std::scoped_lock lock(mutex_);
  return spare_ != nullptr || !failure_.empty();
}

void SegmentKeeper::prefault_ahead(journal::Offset writer) const {
  constexpr size_t kStride = 64 << 10;  // a multiple of every page size
  std::unique_lock lock(mutex_);
  char* const memory =
      current_ != nullptr && writer.segment == current_->number() ? current_->memory() : nullptr;
  lock.unlock();
  const size_t first = writer.byte / kStride * kStride;
  if (memory != nullptr) {
    prefault(memory + first, std::min(2 * kStride, journal::kSegmentBytes - first));
  }
}

void SegmentKeeper::await_counts() {
  std::unique_lock lock(mutex_);
  is_hurried_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, std::chrono::seconds(1),
                    [&] { return values_to_count_.empty() || !failure_.empty(); });
}

// The count is of the bytes that are sealed, as the file could be cut between two readings of it.
void SegmentKeeper::seal_and_count_destroyed(uint32_t number, uint64_t values) {
  // A run that is deleted from its directory is meant to go.
  if (is_in_spool_ && !File::open_existing(journal::raw_path(journal_, number)))
    destroyed_ += std::exchange(values, 0);
  disk_->seal_segment(journal_, number, [&](std::string_view raw) {
    if (values > 0) destroyed_ += values - std::min(values, journal::count_values(raw));
  });
}

std::string SegmentKeeper::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_.empty() ? journal_.string() + ": a write failed" : failure_;
}

void SegmentKeeper::close() {
  std::unique_lock lock(mutex_);
  closing_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, kCloseDeadline, [&] { return threads_ == 0; });
}

void SegmentKeeper::reserve_segments(const std::function<void()>& on_tick) {
  std::unique_lock lock(mutex_);
  for (auto next_tick = Clock::now() + kTick; !closing_;) {
    const bool tick = Clock::now() >= next_tick;
    if (!spare_ && (failure_.empty() || tick)) reserve_spare(lock);
    unmap_retired(lock);
    if (tick) {
      const journal::Segment* const current = current_;
      lock.unlock();
      if (is_in_spool_ && current != nullptr && current->is_deleted()) is_deleted_ = true;
      GuardedMapping::stay_first();
      attempt(on_tick);
      lock.lock();
      next_tick = Clock::now() + kTick;
    }
    changed_.wait_until(lock, next_tick, [&] {
      return closing_ || !retired_.empty() || (!spare_ && failure_.empty());
    });
  }
  if (std::unique_ptr<journal::Segment> unused = std::move(spare_)) {
    lock.unlock();
    ::unlink(journal::raw_path(journal_, unused->number()).c_str());
    unused.reset();
    lock.lock();
  }
  unmap_retired(lock);
  reserving_ = false;
}

void SegmentKeeper::reserve_spare(std::unique_lock<std::mutex>& lock) {
  const uint32_t number = created_;
  const Pace pace = pace_;
  lock.unlock();
  std::unique_ptr<journal::Segment> segment;
  std::string failure = attempt([&] { segment = disk_->create_segment(journal_, number, pace); });
  lock.lock();
  if (segment) ++created_;
  was_refused_ = !segment;
  spare_ = std::move(segment);
  failure_ = std::move(failure);
  changed_.notify_all();
}

void SegmentKeeper::unmap_retired(std::unique_lock<std::mutex>& lock) {
  if (retired_.empty()) return;
  auto retired = std::exchange(retired_, {});
  const uint32_t last = retired.back().first->number();
  lock.unlock();
  // A run that is deleted from its directory is meant to go, but a spool only to be shipped.
  for (const auto& [segment, used_bytes] : retired) {
    if (is_in_spool_) attempt([&] { segment->put_back(used_bytes); });
  }
  retired.clear();
  lock.lock();
  sealable_ = last + 1;
  changed_.notify_all();
}

void SegmentKeeper::seal_segments() {
  // A segment that cannot be sealed stays raw. It is readable but not synced, so sealing it is
  // tried again with each later segment.
  uint32_t sealed = 0;
  const auto seal_below = [&](uint32_t end) {
    attempt([&] {
      for (; sealed < end; ++sealed) disk_->seal_segment(journal_, sealed, {});
    });
  };
  std::unique_lock lock(mutex_);
  uint32_t number = 0;
  for (;; ++number) {
    changed_.wait(lock, [&] { return number < sealable_ || !reserving_; });
    if (number >= sealable_) break;
    // Sealing costs more CPU than logging does, so it lets a burst pass first.
    while (!closing_ && !is_hurried_ && sealable_ - number < kMaxUnsealed &&
           Clock::now() < last_turnover_ + kTick) {
      changed_.wait_until(lock, last_turnover_ + kTick);
    }
    const uint64_t values = closing_ ? 0 : values_to_count_[number];
    lock.unlock();
    seal_below(number);
    // An earlier segment that never seals must not hold up this one.
    const std::string failure = attempt([&] { seal_and_count_destroyed(number, values); });
    if (failure.empty() && sealed == number) ++sealed;
    if (!is_in_spool_) attempt([&] { journal::join_sealed(journal_, number); });
    lock.lock();
    values_to_count_.erase(number);
    changed_.notify_all();
  }
  lock.unlock();
  seal_below(number);
}

}  // namespace stepwatch::recorder
