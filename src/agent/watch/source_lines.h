#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "agent/agent_journal.h"
#include "schema/frames.h"

namespace stepwatch::agent {

// Saves the text of the user's own lines that stacks, tracebacks and profiles cite, so that a
// reader on another host can show them. The code may be on a network filesystem, so only `save`
// touches it.
class SourceLines {
 public:
  explicit SourceLines(std::shared_ptr<AgentJournal> journal) : journal_(std::move(journal)) {}

  // A relative path is taken from the rank's working folder. Thread-safe.
  void note(const journal::Header& rank, const schema::Frames& frames);

  // For one thread at a time.
  void save();

 private:
  struct Wanted {
    fs::path path;
    int64_t started_unix_ns = 0;  // a file that has changed since is not what the rank runs
    std::set<int> lines;
  };

  void save_lines(const std::string& file, const Wanted& wanted);

  std::shared_ptr<AgentJournal> journal_;
  std::mutex mutex_;
  std::set<std::pair<std::string, int>> noted_;
  std::map<std::string, Wanted> wanted_;  // by the file's name in the frames
};

}  // namespace stepwatch::agent
