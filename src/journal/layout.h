// Where things are in a run directory:
//
//   runs/<run folder>/<writer>-<journal id>/<segment>.raw, .sealed or .joined
//   removed/<run folder>.<random id>      the journals of a deleted run, one name a line
//   staging/                              runs being imported or deleted
//   exports/<destination>/<run folder>.*  how far each exporter has come
//   claims/<run folder>/<slot>/           which launch last took that name
//   stacks-<run folder>.<random id>       while a reader waits for that run's stacks
//   identity                              what a ClickHouse store knows this directory by
//   index/                                the store, which can be rebuilt
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "journal/header.h"

namespace stepwatch::journal {

inline constexpr std::string_view kDefaultProject = "default";

// The argument, else STEPWATCH_DIR, else ./stepwatch-runs.
fs::path run_directory(const std::optional<std::string>& argument);

inline fs::path runs_folder(const fs::path& directory) { return directory / "runs"; }
inline fs::path exports_folder(const fs::path& directory) { return directory / "exports"; }
inline fs::path claims_folder(const fs::path& directory) { return directory / "claims"; }
inline fs::path staging_folder(const fs::path& directory) { return directory / "staging"; }

// A safe excerpt of the name, for people, and a hash of project and name, for identity.
std::string run_folder_name(std::string_view project, std::string_view name);

// Whether the folder may belong to a run of this name, in any project.
bool may_hold_run(std::string_view run_folder, std::string_view name);

std::vector<std::string> list_journals(const fs::path& run_folder);

// Where a journal with this header is in a run directory or a spool.
fs::path journal_path(const fs::path& directory, const Header& header);

// With the folders between it and the run directory.
void create_journal_folder(const fs::path& journal);

// Throws Error, with what to do, if the directory is on a mount that cannot write into the middle
// of a file or rename one, as object stores' cannot.
void require_ordinary_files(const fs::path& directory);

// Syncs each folder between the run directory and the journal's folder, so that the journal can be
// found after a power loss.
void sync_way_to(const fs::path& journal);

// Exists in a shipped journal until all of it has come. Its writer's death then says nothing of
// whether more will follow.
inline fs::path arriving_marker(const fs::path& journal) { return journal / "arriving"; }

fs::path raw_path(const fs::path& journal, uint32_t segment);
fs::path sealed_path(const fs::path& journal, uint32_t segment);

fs::path joined_path(const fs::path& journal, uint32_t first_segment);

// Those from the number `from` on, ascending and each once.
std::vector<uint32_t> list_segments(const fs::path& journal, uint32_t from = 0);
// The last two, of which the very last may be a spare that the writer has not begun.
std::vector<uint32_t> latest_segments(const fs::path& journal);

// Deletes a run's journals and leaves a tombstone, so that a copy that arrives later is ignored.
void remove_run(const fs::path& directory, const std::string& run_folder);

// Moves a run that nobody writes to, along with how far it has been exported. Throws if the other
// folder holds a run.
void move_run(const fs::path& directory, const std::string& run_folder,
              const std::string& new_folder);

// Whether the header has the name that the run goes by. A run that was renamed lies in the folder
// of its new name, which only an edit's header and those of later launches have.
inline bool names_run_in(const Header& header, std::string_view run_folder) {
  return run_folder_name(header.project, header.name) == run_folder;
}

// A reader asks a live run for its stacks with an empty file, whose name begins with this. The file
// says nothing else, so it can make a job do nothing else.
inline std::string stack_request_prefix(std::string_view run_folder) {
  return "stacks-" + std::string(run_folder) + ".";
}
// The names of all such files.
std::vector<std::string> list_stack_requests(const fs::path& directory);

// The journals of deleted runs.
class Tombstones {
 public:
  explicit Tombstones(const fs::path& directory);

  std::set<std::string> journals_of(const std::string& run_folder) const;

 private:
  fs::path folder_;
  std::vector<std::string> files_;
};

}  // namespace stepwatch::journal
