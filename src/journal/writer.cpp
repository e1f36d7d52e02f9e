#include "journal/writer.h"

#include <algorithm>
#include <cassert>
#include <set>

namespace stepwatch::journal {
namespace {

constexpr size_t kUrgentBytes = 512;
constexpr size_t kPrefetchDistance = 1024;

// Names are written again within a segment too, so that damage to one copy costs little.
constexpr size_t kMinRepeatDistance = 16 << 10;
constexpr size_t kRepeatDistancePerByte = 64;

void store_last(char* at, uint64_t word) {
  std::atomic_ref(*reinterpret_cast<uint64_t*>(at)).store(word, std::memory_order_release);
}

}  // namespace

uint64_t count_values(std::string_view segment) {
  const Window window{segment};
  std::set<uint32_t> lists;
  uint64_t values = 0;
  for (size_t at = sizeof(Preamble); at < segment.size();) {
    const std::optional<Record> record = window.record_at(at);
    if (!record) {
      at = window.find_record(at).value_or(segment.size());
      continue;
    }
    // Both kinds of record begin with the list's id. Points are lost along with their names.
    const uint32_t list = record->payload.empty() ? 0 : load<uint32_t>(record->payload.data());
    if (record->type == RecordType::kNames) lists.insert(list);
    if (record->type == RecordType::kPoints && lists.contains(list))
      values += (record->payload.size() - sizeof(PointsHead)) / sizeof(double);
    if (record->type == RecordType::kDocument) ++values;
    at += record->framed_size();
  }
  return values;
}

Writer::Writer(std::string header, SegmentSupply& supply)
    : header_(std::move(header)), supply_(supply) {
  header_.resize(round_up_to_word(header_.size()), ' ');
  assert(2 * header_.size() + kMaxDocumentBytes + 2 * kUrgentBytes < kSegmentBytes);
  scratch_.reserve(kUrgentBytes);
}

bool Writer::append_padded(RecordType type, std::string_view head, std::string_view text,
                           char padding) {
  assert(text.size() <= kMaxDocumentBytes);
  const size_t size = round_up_to_word(head.size() + text.size());
  if (!make_room(sizeof(Frame) + size)) return false;
  char* payload = payload_space(size);
  std::memset(payload + size - 8, padding, 8);
  head.copy(payload, head.size());
  text.copy(payload + head.size(), text.size());
  return commit(type, {payload, size});
}

void Writer::close() {
  if (segment_) {
    segment_->set_values(values_);
    supply_.retire(std::move(segment_), cursor_);
  }
  memory_ = nullptr;
  limit_ = 0;
}

// A file that is cut, or overwritten by an older copy, loses all from some place up to where the
// writer then was. So two records tell: the latest, and the one that was the latest last time.
void Writer::check_segment() {
  const auto is_there = [&](const Mark& mark) {
    const auto bytes = segment_->read(mark.position, sizeof mark.frame);
    return !bytes || *bytes == bytes_of(mark.frame);
  };
  if (!segment_ || latest_.position == 0) return;
  if (is_there(std::exchange(checked_, latest_)) && is_there(latest_)) return;
  recount_segment();
  latest_ = checked_ = {};
  leave_segment();
}

void Writer::recount_segment() {
  const std::optional<std::string> bytes = segment_ ? segment_->read(0, cursor_) : std::nullopt;
  if (!bytes) return;
  const uint64_t values = count_values(*bytes);
  destroyed_ += values_ - std::min(values, values_);
  values_ = values;
}

uint64_t Writer::take_destroyed() {
  check_segment();
  return std::exchange(destroyed_, 0);
}

bool Writer::write_names(NameList& names, size_t bytes_to_follow) {
  if (!make_room(sizeof(Frame) + names.payload.size() + bytes_to_follow) ||
      !put(RecordType::kNames, names.payload)) {
    return false;
  }
  names.repeat_at = position_base_ + cursor_ +
                    std::max(kMinRepeatDistance, kRepeatDistancePerByte * names.payload.size());
  return true;
}

bool Writer::begin_segment() {
  // The old segment is kept until there is a new one, so that `append_urgent` always has room.
  std::unique_ptr<Segment> next = supply_.next();
  if (!next) return false;
  check_segment();
  close();
  latest_ = checked_ = {};
  values_ = 0;
  segment_ = std::move(next);
  memory_ = segment_->memory();
  position_base_ = uint64_t{segment_->number()} << 32;
  cursor_ = sizeof(Preamble);

  const Preamble preamble{kRawMagic, kFormatVersion, segment_->number()};
  if (memory_ != nullptr) {
    std::memcpy(memory_ + 8, bytes_of(preamble).data() + 8, 8);
    store_last(memory_, preamble.magic);
  } else if (!segment_->write(0, bytes_of(preamble))) {
    return false;
  }
  limit_ = kSegmentBytes - kUrgentBytes;
  // Without a header a journal belongs to no run. The first segment may be the only one, so it gets
  // two copies, in case one is damaged.
  const bool needs_spare_copy = segment_->number() == 0;
  return put(RecordType::kHeader, header_) &&
         (!needs_spare_copy || put(RecordType::kHeader, header_));
}

bool Writer::put(RecordType type, std::string_view payload) {
  char* space = payload_space(payload.size());
  payload.copy(space, payload.size());
  return commit(type, {space, payload.size()});
}

[[gnu::hot]] bool Writer::commit(RecordType type, std::string_view payload) {
  const Frame frame = make_frame(type, payload, cursor_);
  if (memory_ != nullptr) [[likely]] {
    store_last(memory_ + cursor_, std::bit_cast<uint64_t>(frame));
    // Another core zeroed these pages, and the caller's next lock would wait for each cache miss.
    const size_t ahead = std::min(cursor_ + kPrefetchDistance, kSegmentBytes - 128);
    __builtin_prefetch(memory_ + ahead, 1);
    __builtin_prefetch(memory_ + ahead + 64, 1);
  } else {
    std::memcpy(scratch_.data(), &frame, sizeof frame);
    if (!segment_->write(cursor_, scratch_)) {
      limit_ = 0;
      return false;
    }
  }
  latest_ = {cursor_, std::bit_cast<uint64_t>(frame)};
  if (checked_.position == 0) checked_ = latest_;
  cursor_ += sizeof frame + payload.size();
  return true;
}

}  // namespace stepwatch::journal
