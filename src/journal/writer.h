#pragma once

#include <atomic>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/bytes.h"
#include "journal/framing.h"
#include "journal/names.h"

namespace stepwatch::journal {

inline constexpr size_t kSegmentBytes = size_t{2} << 20;
inline constexpr size_t kMaxDocumentBytes = size_t{1} << 20;

// Zeroed space for kSegmentBytes of records.
class Segment {
 public:
  explicit Segment(uint32_t number) : number_(number) {}
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  virtual ~Segment() = default;

  uint32_t number() const { return number_; }

  // How many values the writer had put into it when it handed it back.
  uint64_t values() const { return values_; }
  void set_values(uint64_t values) { values_ = values; }

  // Where records can be stored directly. If null, they go through `write`.
  virtual char* memory() = 0;
  virtual bool write(size_t position, std::string_view bytes) = 0;

  // What the file holds now, which another program may have cut or overwritten. Nothing for a
  // segment that no other program can reach.
  virtual std::optional<std::string> read(size_t /*position*/, size_t /*size*/) {
    return std::nullopt;
  }
  // Whether the file has been deleted, and if so writes its bytes under its name again.
  virtual bool is_deleted() const { return false; }
  virtual void put_back(size_t /*size*/) {}

 private:
  uint32_t number_;
  uint64_t values_ = 0;
};

// In the intact records of a raw segment. A document counts as one.
uint64_t count_values(std::string_view segment);

class SegmentSupply {
 public:
  virtual ~SegmentSupply() = default;

  // The segment with the next number, or null if there is none to be had now.
  virtual std::unique_ptr<Segment> next() = 0;
  virtual void retire(std::unique_ptr<Segment> segment, size_t used_bytes) = 0;
};

// Appends records to a journal. Not thread-safe. An append returns false if the record could not
// be stored; later ones try again.
class Writer {
 public:
  // `supply` must outlive the writer.
  Writer(std::string header, SegmentSupply& supply);

  // Begins the first segment, if no append has.
  bool open() { return segment_ != nullptr || begin_segment(); }

  template <typename Fixed>
  bool append(RecordType type, const Fixed& record) {
    return make_room(sizeof(Frame) + sizeof record) && put(type, bytes_of(record));
  }

  template <typename Fixed>
  bool append_citing(NameList& names, RecordType type, const Fixed& record) {
    return make_room_citing(names, sizeof(Frame) + sizeof record) && put(type, bytes_of(record));
  }

  // `value_of(i)` gives the value for the list's i-th name.
  template <typename ValueOf>
  bool append_points(NameList& names, PointsHead head, size_t count, ValueOf value_of) {
    const size_t size = sizeof head + count * sizeof(double);
    if (!make_room_citing(names, sizeof(Frame) + size)) return false;
    char* payload = payload_space(size);
    // Word by word: copying the struct would stall on its half-word stores.
    const auto store = [&](size_t word, auto value) { std::memcpy(payload + 8 * word, &value, 8); };
    store(0, names.id | uint64_t{static_cast<uint32_t>(head.about)} << 32);
    store(1, head.step);
    store(2, head.unix_ns);
    for (size_t i = 0; i < count; ++i) store(3 + i, double{value_of(i)});
    if (!commit(RecordType::kPoints, {payload, size})) return false;
    values_ += count;
    return true;
  }

  // `json` is kMaxDocumentBytes at most.
  bool append_document(const DocumentHead& head, std::string_view json) {
    if (!append_padded(RecordType::kDocument, bytes_of(head), json, ' ')) return false;
    ++values_;
    return true;
  }
  // The same limit holds for `text`, whose size is filled in.
  bool append_text(RecordType type, TextHead head, std::string_view text) {
    head.size = static_cast<uint32_t>(text.size());
    return append_padded(type, bytes_of(head), text, '\0');
  }

  // For a journal's final records, such as a signal or its end. It uses room that other appends
  // leave free, so it succeeds on a full disk, and neither allocates nor waits, so a signal handler
  // may call it.
  template <typename Fixed>
  bool append_urgent(RecordType type, const Fixed& record) {
    return segment_ && cursor_ + sizeof(Frame) + sizeof record <= kSegmentBytes &&
           put(type, bytes_of(record));
  }

  // How many values another program has destroyed since the last call, by cutting or overwriting
  // the segment that they were in. Such a segment is written no further.
  uint64_t take_destroyed();
  // Reads the whole segment, to find what the quick look of `take_destroyed` can miss: a copy that
  // was both made and restored since its last call.
  void recount_segment();

  // The next append begins a new segment.
  void leave_segment() { limit_ = 0; }
  bool has_left_segment() const { return limit_ == 0; }

  // Hands the last segment back to the supply.
  void close();

  // Where the next record goes, if the segment is in memory.
  const char* next_byte() const { return memory_ != nullptr ? memory_ + cursor_ : nullptr; }

  // The segment being written, and how far.
  Offset offset() const {
    return {segment_ ? segment_->number() : 0, static_cast<uint32_t>(cursor_)};
  }

 private:
  bool make_room(size_t bytes) { return cursor_ + bytes <= limit_ || begin_segment(); }

  bool make_room_citing(NameList& names, size_t bytes) {
    if (position_base_ + cursor_ < names.repeat_at && cursor_ + bytes <= limit_) return true;
    return write_names(names, bytes);
  }

  char* payload_space(size_t size) {
    if (memory_ != nullptr) return memory_ + cursor_ + sizeof(Frame);
    scratch_.resize(sizeof(Frame) + size);
    return scratch_.data() + sizeof(Frame);
  }

  bool append_padded(RecordType type, std::string_view head, std::string_view text, char padding);
  bool write_names(NameList& names, size_t bytes_to_follow);
  bool begin_segment();
  void check_segment();
  bool put(RecordType type, std::string_view payload);
  bool commit(RecordType type, std::string_view payload);

  std::string header_;
  SegmentSupply& supply_;
  std::unique_ptr<Segment> segment_;
  char* memory_ = nullptr;
  size_t cursor_ = 0;
  size_t limit_ = 0;  // 0 while there is no segment to append to
  uint64_t position_base_ = 0;
  std::string scratch_;

  // A record's frame, and where it was written.
  struct Mark {
    size_t position = 0;
    uint64_t frame = 0;
  };
  Mark latest_;
  Mark checked_;         // the latest at the time of the last check
  uint64_t values_ = 0;  // in this segment
  uint64_t destroyed_ = 0;
};

}  // namespace stepwatch::journal
