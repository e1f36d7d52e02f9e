#pragma once

#include <future>

#include "exporters/exporter.h"

namespace stepwatch::agent {

// What STEPWATCH_EXPORT asks of an agent. Starting reads the run directory, so a thread does it.
class Exports {
 public:
  Exports(const journal::Header& rank, const fs::path& directory);

  // The agent of rank 0 also exports what is about the whole run.
  void speak_for_run() { *scope_.speaks_for_runs = true; }

  // Lines for the user, each once.
  std::vector<std::string> take_notices();

  // Waits until all is sent or the time is up, and records what was not.
  void finish(std::chrono::duration<double> patience);

 private:
  using Exporters = std::vector<std::shared_ptr<exporters::Exporter>>;
  struct Notices {
    std::mutex mutex;
    std::vector<std::string> lines;
  };

  std::shared_ptr<Notices> notices_ = std::make_shared<Notices>();
  exporters::Scope scope_;
  std::future<Exporters> started_;
};

}  // namespace stepwatch::agent
