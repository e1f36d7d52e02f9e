#pragma once

#include "exporters/destination.h"

namespace stepwatch::exporters {

// What one destination remembers of one run, and the requests that it has yet to send. They are
// saved together, so a crash neither skips part of a journal nor packs it twice. Failures throw.
class Outbox {
 public:
  // Nothing while another process has it.
  static std::optional<Outbox> open(const fs::path& path);

  Json& memory() { return memory_; }

  // Adds to those that wait, and saves them with the memory.
  void fill(std::vector<Parcel> parcels);

  bool empty() const { return next_ >= parcels_.size(); }
  const Parcel& front() const { return parcels_[next_]; }
  size_t size() const { return parcels_.size() - next_; }
  uint64_t points() const;

  // Whether `front` may have been sent already.
  bool is_in_doubt() const { return in_doubt_; }
  void set_in_doubt(bool in_doubt);
  void pop();

 private:
  explicit Outbox(File progress);

  void save_progress() const;

  File progress_;  // also the lock
  fs::path state_path_;
  Json memory_ = Json::object();
  Json saved_memory_;
  std::vector<Parcel> parcels_;
  uint64_t filling_ = 0;
  uint64_t next_ = 0;
  bool in_doubt_ = false;
};

}  // namespace stepwatch::exporters
