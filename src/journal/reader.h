// The one reader of journals, finished or growing.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/file.h"
#include "journal/framing.h"
#include "journal/header.h"

namespace stepwatch::journal {

struct Damage {
  enum class Kind {
    kCorrupt,
    kMissingSegment,
    kTornTail,  // the record that a writer died in the middle of: a normal ending
  };

  Kind kind;
  fs::path file;
  size_t offset;  // in raw bytes
  size_t bytes;

  std::string describe() const;
};

struct Visitor {
  std::function<void(const Record&)> on_record;
  std::function<void(const Damage&)> on_damage = [](const Damage&) {};
};

// What the caller knows of the writer. While it may live, bytes that are not a record yet are
// left for a later read; once it is gone, they are reported and skipped.
enum class WriterState {
  kMayBeAlive,
  kGone,
  kBeingShipped,  // a network filesystem can show later bytes before earlier ones
};

// Visits what one segment holds from `offset` on and advances `offset` past it. Returns whether
// a later segment is waiting. Throws NewerFormat, or std::system_error if a file is unreadable.
bool read_segment(const fs::path& journal, Offset& offset, WriterState writer,
                  const Visitor& visitor);

// The same, through to the end of what has been written.
void read_journal(const fs::path& journal, Offset& offset, WriterState writer,
                  const Visitor& visitor);

// Nothing if the journal has no intact header yet.
std::optional<Header> read_header(const fs::path& journal);

}  // namespace stepwatch::journal
