#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "base/file.h"
#include "base/json.h"

namespace stepwatch::ingest {

// Answers mcli's UpdateRunMetadata, which is how Composer's MosaicMLLogger logs, and writes what it
// is told into a journal for each run. Thread-safe.
class Relay {
 public:
  explicit Relay(fs::path directory);
  ~Relay();

  struct Reply {
    int http_status;
    std::string body;
  };

  // Takes the body of a GraphQL request, and returns once the update is on disk.
  Reply respond(const std::string& body);

 private:
  class Journal;
  struct Run;

  std::shared_ptr<Run> run_named(const std::string& name);
  // Returns the run as mcli wants it described.
  Json write(const std::string& name, const Json& metadata);

  fs::path directory_;
  std::mutex mutex_;  // never held while a disk is waited for; each run has its own
  std::map<std::string, std::shared_ptr<Run>> runs_;
  uint64_t uses_ = 0;
};

}  // namespace stepwatch::ingest
