#pragma once

#include "exporters/destination.h"

namespace stepwatch::exporters {

// One destination's state for one run, such as how far it has read the journals, and the requests
// that it has yet to send. The two are saved together, so after a crash no part of a journal is
// skipped or sent twice. Failures throw.
class Outbox {
 public:
  // Only the holder of the destination's lease may change it.
  explicit Outbox(const fs::path& path);

  Json& state() { return state_; }

  // Adds to those that wait, and saves them with the state.
  void fill(std::vector<Request> requests);

  bool empty() const { return next_ >= requests_.size(); }
  const Request& front() const { return requests_[next_]; }
  size_t size() const { return requests_.size() - next_; }
  uint64_t points() const;

  // Whether `front` may have been sent already.
  bool is_in_doubt() const { return in_doubt_; }
  void set_in_doubt(bool in_doubt);
  void pop();

 private:
  void save_progress() const;

  File progress_;
  fs::path state_path_;
  Json state_ = Json::object();
  Json saved_state_;
  std::vector<Request> requests_;
  uint64_t generation_ = 0;
  uint64_t next_ = 0;
  bool in_doubt_ = false;
};

}  // namespace stepwatch::exporters
