// Checksummed records within one run of bytes.
#pragma once

#include <optional>
#include <string_view>

#include "journal/format.h"

namespace stepwatch::journal {

struct Record {
  RecordType type;
  std::string_view payload;

  size_t framed_size() const { return sizeof(Frame) + payload.size(); }
};

// The checksum covers type, size and position too, so bytes that only look like a record, or that
// were moved, never pass.
Frame make_frame(RecordType type, std::string_view payload, size_t position);

// Part of a file, addressed by position in the file.
struct Window {
  std::string_view bytes;
  size_t start = 0;

  size_t end() const { return start + bytes.size(); }
  std::string_view from(size_t position) const { return bytes.substr(position - start); }
  std::string_view between(size_t first, size_t last) const {
    return bytes.substr(first - start, last - first);
  }

  // The whole, intact record at `position`, if there is one.
  std::optional<Record> record_at(size_t position) const;

  // The position of the first intact record at or after `position`.
  std::optional<size_t> find_record(size_t position) const;
};

bool is_all_zero(std::string_view bytes);

}  // namespace stepwatch::journal
