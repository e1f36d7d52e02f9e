#pragma once

#include <string>

#include "query/runs.h"
#include "support/files.h"

namespace stepwatch::test {

// An empty run directory, and SQL over it.
class ScratchRuns {
 public:
  const fs::path& directory() const { return folder_.path(); }
  query::Runs& runs() { return runs_; }

  // Cells joined by ' ', rows by '|'; null is '-'.
  std::string sql(const std::string& query);

 private:
  TemporaryFolder folder_;
  query::Runs runs_{folder_.path()};
};

}  // namespace stepwatch::test
