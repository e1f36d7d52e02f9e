#include "agent/shipper.h"

#include <fcntl.h>

#include "journal/layout.h"
#include "journal/reader.h"
#include "journal/sealing.h"

namespace stepwatch::agent {
namespace {

using journal::raw_path;
using journal::sealed_path;

bool has_begun(const fs::path& journal, uint32_t segment) {
  const auto raw = File::open_existing(raw_path(journal, segment));
  std::string start;
  if (raw) raw->read_at(0, sizeof(journal::Preamble), start);
  return !raw || !journal::is_all_zero(start);
}

}  // namespace

JournalShipper::JournalShipper(fs::path journal, const journal::Header& header)
    : source_(std::move(journal)), copy_(journal::journal_path(header.destination, header)) {}

void JournalShipper::ship(bool complete) {
  if (!fs::exists(source_)) {
    if (fs::exists(journal::arriving_marker(copy_)))
      fail("{} was deleted before it was delivered", source_.string());
    return;
  }
  if (complete) {
    try {
      journal::seal_abandoned(source_);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // The spool is full, and its segments go raw.
    }
  }
  std::vector<uint32_t> segments = journal::list_segments(source_);
  while (!segments.empty() && !has_begun(source_, segments.back())) segments.pop_back();
  if (!announced_ && !segments.empty()) {
    fs::create_directories(copy_);
    if (fs::equivalent(source_, copy_)) return;
    File(journal::arriving_marker(copy_), O_WRONLY | O_CREAT).sync();
    announced_ = true;
    over_network_ = filesystem_of(copy_) == Filesystem::kNetwork;
  }

  for (const uint32_t segment : segments) {
    const bool is_last = segment == segments.back();
    if (!ship_raw(segment, complete || !is_last)) {
      ship_sealed(segment);
      // The last one stays, for its header says where the journal goes.
      if (!is_last) fs::remove(sealed_path(source_, segment));
    }
  }
  if (!complete) return;
  fs::remove(journal::arriving_marker(copy_));
  fs::remove_all(source_);
  std::error_code others_remain;
  fs::remove(source_.parent_path(), others_remain);
}

void JournalShipper::ship_sealed(uint32_t segment) {
  if (!fs::exists(sealed_path(copy_, segment))) {
    const File sealed(sealed_path(source_, segment), O_RDONLY);
    std::string bytes;
    bytes_shipped_ += sealed.read_at(0, sealed.size(), bytes);
    AtomicFile arrived(sealed_path(copy_, segment));
    arrived.append(bytes);
    arrived.commit();
  }
  fs::remove(raw_path(copy_, segment));
}

// Returns false if the segment is not raw.
bool JournalShipper::ship_raw(uint32_t segment, bool is_final) {
  const auto raw = File::open_existing(raw_path(source_, segment));
  if (!raw) return false;
  if (segment < shipped_.segment || fs::exists(sealed_path(copy_, segment))) return true;
  const journal::Offset from = std::max(shipped_, journal::Offset{segment, 0});
  journal::Offset to = from;
  if (is_final) {
    to = {segment + 1, 0};
  } else {
    // Only whole records: a payload whose frame is not stored yet would never be sent again.
    journal::read_segment(source_, to, journal::WriterState::kMayBeAlive,
                          {.on_record = [](auto&) {}});
  }
  if (to == from) return true;
  const size_t end = to.segment == segment ? to.byte : std::max<size_t>(raw->size(), from.byte);
  std::string bytes;
  bytes_shipped_ += raw->read_at(from.byte, end - from.byte, bytes);
  const File copy(raw_path(copy_, segment), O_WRONLY | O_CREAT);
  copy.write_at(from.byte, bytes);
  // The spool keeps a segment until it is final. Before that, a sync serves only to get the bytes
  // off this node.
  if (is_final || over_network_) copy.sync();
  shipped_ = to;
  return true;
}

SyncResult sync_spool(const fs::path& spool, const std::optional<fs::path>& directory) {
  SyncResult result;
  const fs::path runs = journal::runs_folder(spool);
  for (const std::string& run : list_folder(runs)) {
    for (const std::string& name : journal::list_journals(runs / run)) {
      try {
        auto header = journal::read_header(runs / run / name);
        if (!header || header->destination.empty()) continue;
        if (directory) header->destination = *directory;
        const bool complete =
            liveness(header->machine, header->process, header->start_unix_ns) == Liveness::kDead;
        JournalShipper shipper(runs / run / name, *header);
        shipper.ship(complete);
        ++result.journals;
        result.still_written += complete ? 0 : 1;
        result.bytes += shipper.bytes_shipped();
      } catch (const std::exception& error) {
        result.failures.emplace_back(error.what());
      }
    }
  }
  return result;
}

}  // namespace stepwatch::agent
