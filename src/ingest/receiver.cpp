#include "ingest/receiver.h"

#include <fcntl.h>

#include <algorithm>

#include "base/error.h"
#include "journal/framing.h"
#include "journal/joined.h"
#include "journal/layout.h"
#include "journal/sealing.h"

namespace stepwatch::ingest {
namespace {

using namespace journal;
using Form = Piece::Form;

// A spool that has lost power can lack records that it had shipped. This puts those that `held` has
// back into `bytes`, which belong at `start`, and returns whether there were any.
bool restore_records(const File& held, size_t start, std::string& bytes) {
  std::string earlier;
  held.read_at(start, std::clamp(held.size(), start, kMaxSegmentBytes) - start, earlier);
  if (bytes.starts_with(earlier)) return false;
  const Window window{earlier, start};
  bool restored = false;
  for (auto position = window.find_record(start); position;) {
    const size_t end = *position + window.record_at(*position)->framed_size();
    // The preamble goes with the first record.
    const size_t first = *position == sizeof(Preamble) && start == 0 ? 0 : *position;
    const std::string_view record = window.between(first, end);
    bytes.resize(std::max(bytes.size(), end - start));
    restored |= bytes.compare(first - start, record.size(), record) != 0;
    bytes.replace(first - start, record.size(), record);
    position = window.find_record(end);
  }
  return restored;
}

// What it finds on disk may have been written by an earlier delivery that died before syncing, so
// it syncs that too.
class Receiver {
 public:
  Receiver(fs::path directory, Sync sync)
      : directory_(std::move(directory)), sync_(sync), tombstones_(directory_) {}

  bool store(const Piece& piece) {
    if (tombstones_.journals_of(piece.run_folder).contains(piece.journal)) return true;
    const fs::path journal = runs_folder(directory_) / piece.run_folder / piece.journal;
    const uint32_t segment = piece.offset.segment;
    if (piece.form == Form::kEnd) {
      finish();
      fs::remove(arriving_marker(journal));
      if (fs::exists(journal)) sync_folder(journal);
      return true;
    }
    if (!is_sealed(journal, segment)) {
      if (piece.form != Form::kSealed && !store_raw(journal, piece)) return false;
      if (piece.form == Form::kSealed) store_sealed(journal, piece);
    }
    if (piece.offset.byte == 0) with_new_files_.insert(journal);
    if (is_sealed(journal, segment)) {
      fs::remove(raw_path(journal, segment));
      join_sealed(journal, segment);
    }
    return true;
  }

  // Writing all before syncing any lets the filesystem commit them together.
  void finish() {
    for (const File& file : unsynced_)
      ::sync_file_range(file.descriptor(), 0, 0, SYNC_FILE_RANGE_WRITE);
    for (const File& file : std::exchange(unsynced_, {})) file.sync();
    for (const fs::path& journal : std::exchange(with_new_files_, {})) {
      sync_folder(journal);
      sync_way_to(journal);
    }
  }

 private:
  static void announce(const fs::path& journal) {
    if (fs::exists(arriving_marker(journal))) return;
    create_journal_folder(journal);
    const File marker(arriving_marker(journal), O_WRONLY | O_CREAT);
  }

  static void store_sealed(const fs::path& journal, const Piece& piece) {
    announce(journal);
    const fs::path path = sealed_path(journal, piece.offset.segment);
    if (const auto held = File::open_existing(raw_path(journal, piece.offset.segment))) {
      if (std::string raw = unseal(piece.bytes, path); restore_records(*held, 0, raw)) {
        write_sealed(journal, piece.offset.segment, raw);
        return;
      }
    }
    AtomicFile file(path);
    file.append(piece.bytes);
    file.commit();
  }

  bool store_raw(const fs::path& journal, const Piece& piece) {
    const fs::path path = raw_path(journal, piece.offset.segment);
    const auto held = File::open_existing(path);
    const size_t size = held ? held->size() : 0;
    if (piece.offset.byte > size) return false;
    if (piece.offset.byte + piece.bytes.size() > size || !held) announce(journal);
    std::string bytes = piece.bytes;
    if (piece.offset.byte < size) restore_records(*held, piece.offset.byte, bytes);
    File file(path, O_WRONLY | O_CREAT);
    file.write_at(piece.offset.byte, bytes);
    if (piece.form == Form::kRaw && sync_ == Sync::kFinalSegments) return true;
    unsynced_.push_back(std::move(file));
    // Once a later segment has begun, readers take this one to be whole.
    constexpr size_t kMaxOpenFiles = 64;
    if (piece.form == Form::kRawRest || unsynced_.size() >= kMaxOpenFiles) finish();
    return true;
  }

  fs::path directory_;
  Sync sync_;
  Tombstones tombstones_;
  std::vector<File> unsynced_;
  std::set<fs::path> with_new_files_;
};

}  // namespace

std::set<std::string> receive(const fs::path& directory, const Shipment& shipment, Sync sync) {
  if (!shipment.spool.empty() && shipment.spool == identity_of(directory))
    fail("{} is the spool itself, which is emptied as it is shipped", directory.string());
  Receiver receiver(directory, sync);
  std::set<std::string> refused;
  for (const Piece& piece : shipment.pieces) {
    if (!refused.contains(piece.journal) && !receiver.store(piece)) refused.insert(piece.journal);
  }
  receiver.finish();
  return refused;
}

}  // namespace stepwatch::ingest
