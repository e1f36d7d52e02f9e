#include "recorder/output.h"

#include "base/clock.h"
#include "journal/layout.h"

namespace stepwatch::recorder {

using journal::RecordType;

Output::Output(const journal::Header& header, const fs::path& directory, std::shared_ptr<Disk> disk)
    : keeper_(std::make_shared<SegmentKeeper>(journal::journal_path(directory, header),
                                              std::move(disk), !header.destination.empty())),
      writer_(journal::encode(header), *keeper_),
      last_heartbeat_ns_(monotonic_ns()) {}

bool Output::write_document(const journal::DocumentHead& head, std::string json) {
  write_backlog();
  if (backlog_.empty() && writer_.append_document(head, json)) return true;
  if (backlog_bytes_ + sizeof head + json.size() > journal::kMaxDocumentBytes) return false;
  backlog_bytes_ += sizeof head + json.size();
  backlog_.emplace_back(head, std::move(json));
  return true;
}

void Output::write_backlog() {
  while (!backlog_.empty() && writer_.append_document(backlog_[0].first, backlog_[0].second)) {
    backlog_bytes_ -= sizeof(journal::DocumentHead) + backlog_[0].second.size();
    backlog_.pop_front();
  }
}

void Output::count_destroyed() {
  dropped_.unwritable += writer_.take_destroyed() + keeper_->take_destroyed();
  // The count itself may have been in the segment.
  if (writer_.has_left_segment()) dropped_as_written_ = 0;
}

void Output::tick() {
  constexpr int64_t kHeartbeatNs = 2 * kNanosPerSecond;
  // This runs on the thread that prepares spare segments, so it must never wait for one. If a spare
  // is ready now, that is enough: all that is written here fits in one segment.
  if (!keeper_->may_append_without_waiting()) return;
  count_destroyed();
  if (keeper_->take_deletion()) {
    writer_.leave_segment();
    last_heartbeat_ns_ -= kHeartbeatNs;  // so that the next segment is begun now
  }
  write_backlog();
  if (dropped_.total() != dropped_as_written_) {
    dropped_.unix_ns = unix_ns();
    if (writer_.append(RecordType::kDropped, dropped_)) dropped_as_written_ = dropped_.total();
  }
  if (const int64_t now = monotonic_ns(); now - last_heartbeat_ns_ >= kHeartbeatNs) {
    last_heartbeat_ns_ = now;
    writer_.append(RecordType::kHeartbeat, journal::Heartbeat{unix_ns()});
  }
}

void Output::write_end(journal::Outcome outcome, int exit_code) {
  keeper_->retry_now();
  keeper_->await_counts();
  writer_.recount_segment();
  count_destroyed();
  write_backlog();
  dropped_.unwritable += std::exchange(backlog_, {}).size();
  backlog_bytes_ = 0;
  const auto write = [&](RecordType type, const auto& record) {
    return writer_.append(type, record) || writer_.append_urgent(type, record);
  };
  dropped_.unix_ns = unix_ns();
  if (dropped_.total() != dropped_as_written_ && write(RecordType::kDropped, dropped_)) {
    dropped_as_written_ = dropped_.total();
  }
  write(RecordType::kEnd, journal::End{unix_ns(), outcome, exit_code});
  // The segment that these records began may have been cut while it was the spare.
  count_destroyed();
  if (writer_.has_left_segment()) {
    write(RecordType::kDropped, dropped_);
    write(RecordType::kEnd, journal::End{unix_ns(), outcome, exit_code});
  }
}

void Output::write_signal(int number) {
  dropped_.unix_ns = unix_ns();
  writer_.append_urgent(RecordType::kSignal, journal::Signal{dropped_.unix_ns, number});
  if (dropped_.total() != dropped_as_written_ &&
      writer_.append_urgent(RecordType::kDropped, dropped_)) {
    dropped_as_written_ = dropped_.total();
  }
}

}  // namespace stepwatch::recorder
