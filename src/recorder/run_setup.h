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
  bool disabled = false;
  std::vector<std::string> rejected;  // options that were invalid and have been left out
  std::vector<std::string> advice;
};

RunSetup set_up_run(const Options& options);

// The header for a forked child that goes on using its parent's run.
journal::Header header_for_child(const journal::Header& parent);

// Whether this rank's latest earlier journal of the run says that it finished.
bool finished_before(const journal::Header& header, const fs::path& directory);

}  // namespace stepwatch::recorder
