#pragma once

#include <map>
#include <mutex>
#include <string>

#include "agent/shipper.h"

namespace stepwatch::agent {

// The journals that an agent ships. One thread calls `ship`, and may hang with the mount; the other
// calls never wait for it.
class Deliveries {
 public:
  Deliveries();

  void add(const fs::path& spool, const journal::Header& header);

  // Takes over the journals of this run whose writers have died, such as an earlier agent's.
  void adopt_orphans(const fs::path& spool, const journal::Header& rank);

  // Both return a ticket, which is done once all that the journal holds now has arrived.
  uint64_t mark_complete(const std::string& id);
  uint64_t request(const std::string& id);
  bool is_done(const std::string& id, uint64_t ticket) const;

  bool empty() const;

  // Becomes readable when a ticket may be done.
  int progress_descriptor() const { return progress_.get(); }

  void ship();

 private:
  struct Entry {
    std::shared_ptr<JournalShipper> shipper;
    bool complete = false;
    uint64_t requested = 0;
    uint64_t done = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  Descriptor progress_;
};

}  // namespace stepwatch::agent
