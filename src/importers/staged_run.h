#pragma once

#include <functional>

#include "base/file.h"
#include "journal/header.h"
#include "journal/writer.h"

namespace stepwatch::importers {

// A run that is written aside and appears whole or not at all. Failures throw.
class StagedRun {
 public:
  StagedRun(const fs::path& directory, std::string_view project, std::string_view name,
            std::string source_digest);
  StagedRun(const StagedRun&) = delete;
  StagedRun& operator=(const StagedRun&) = delete;
  ~StagedRun();

  // Whether the run exists and came from the same bytes. Any other run of that name is an error.
  bool is_already_imported() const;

  journal::Header new_header() const;
  void write_journal(const journal::Header& header,
                     const std::function<void(journal::Writer&)>& fill);
  void publish();

 private:
  std::string project_;
  std::string name_;
  std::string source_digest_;
  fs::path target_;
  fs::path staged_;
};

}  // namespace stepwatch::importers
