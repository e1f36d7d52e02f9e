// Carries journals from a spool to their run directory.
#pragma once

#include "base/file.h"
#include "journal/format.h"
#include "journal/header.h"

namespace stepwatch::agent {

// Each byte goes to the same place in the copy as it has in the original, so shipping again, or
// from two processes at once, doubles nothing. What has arrived for good leaves the spool.
class JournalShipper {
 public:
  JournalShipper(fs::path journal, const journal::Header& header);

  // Ships what is new. If the journal is `complete`, also removes it. Failures throw, and the next
  // call goes on from there.
  void ship(bool complete);

  uint64_t bytes_shipped() const { return bytes_shipped_; }

 private:
  void ship_sealed(uint32_t segment);
  bool ship_raw(uint32_t segment, bool is_final);

  fs::path source_;
  fs::path copy_;
  bool announced_ = false;
  bool over_network_ = false;
  journal::Offset shipped_;
  uint64_t bytes_shipped_ = 0;
};

struct SyncResult {
  size_t journals = 0;
  size_t still_written = 0;
  uint64_t bytes = 0;
  std::vector<std::string> failures;
};

// Ships every journal in the spool to where its header says, or to `directory` if that is given.
SyncResult sync_spool(const fs::path& spool, const std::optional<fs::path>& directory);

}  // namespace stepwatch::agent
