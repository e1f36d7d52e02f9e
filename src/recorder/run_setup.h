// From options and environment to the header of a rank's journal.
#pragma once

#include <stepwatch/stepwatch.h>

#include <string>
#include <vector>

#include "base/file.h"
#include "journal/header.h"

namespace stepwatch::recorder {

struct RunSetup {
  journal::Header header;
  fs::path directory;  // absolute, so that the job may change its working directory
  fs::path spool;      // where the journal is written instead, if not empty
  double log_interval = 1;
  bool disabled = false;
  bool keeps_output = false;
  std::vector<std::string> rejected;  // options that were invalid and have been left out
  std::vector<std::string> advice;

  const fs::path& journal_directory() const { return spool.empty() ? directory : spool; }
};

// STEPWATCH_SPOOL, or this user's own.
std::optional<fs::path> chosen_spool();

// Why the directory cannot hold runs. Empty if it can, or if its mount does not say in time.
std::string objection_to(const fs::path& directory);

RunSetup set_up_run(const Options& options);

// The header for a forked child that goes on using its parent's run.
journal::Header header_for_child(const journal::Header& parent);

}  // namespace stepwatch::recorder
