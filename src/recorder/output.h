#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "journal/header.h"
#include "journal/writer.h"
#include "recorder/segment_keeper.h"

namespace stepwatch::recorder {

// One process's journal on a disk that may fail: keeps it supplied with segments, shows that its
// writer is alive, and records what had to be dropped. Not thread-safe.
class Output {
 public:
  Output(const journal::Header& header, const fs::path& directory, std::shared_ptr<Disk> disk);

  const std::shared_ptr<SegmentKeeper>& keeper() const { return keeper_; }
  journal::Writer& writer() { return writer_; }
  journal::Dropped& dropped() { return dropped_; }

  // Unlike points, a document is written only once, so while the disk fails up to kMaxDocumentBytes
  // of them are kept in memory. Returns false if this one had to be dropped.
  bool write_document(const journal::DocumentHead& head, std::string json);
  bool has_backlog() const { return !backlog_.empty(); }

  // Called every SegmentKeeper::kTick. Never waits for the disk.
  void tick();

  // May be called again to correct the outcome, such as when the exit code becomes known.
  void write_end(journal::Outcome outcome, int exit_code);

  // Safe in a signal handler.
  void write_signal(int number);

 private:
  void write_backlog();
  void count_destroyed();

  std::shared_ptr<SegmentKeeper> keeper_;
  journal::Writer writer_;
  journal::Dropped dropped_;
  uint64_t dropped_as_written_ = 0;
  std::deque<std::pair<journal::DocumentHead, std::string>> backlog_;
  size_t backlog_bytes_ = 0;
  int64_t last_heartbeat_ns_ = 0;
};

}  // namespace stepwatch::recorder
