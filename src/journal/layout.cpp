#include "journal/layout.h"

#include <fcntl.h>
#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "journal/format.h"
#include "journal/joined.h"

namespace stepwatch::journal {
namespace {

// Opens only the joined files that may hold any of them.
std::vector<uint32_t> last_segments(const fs::path& journal, uint32_t from, size_t most) {
  std::set<uint32_t> segments;
  std::set<uint32_t> joined_files;
  for (const std::string& name : list_folder(journal)) {
    const auto number = parse_number<uint32_t>(name.substr(0, name.rfind('.')));
    if (number && name.ends_with(".joined")) joined_files.insert(*number);
    if (number && (name.ends_with(".raw") || name.ends_with(".sealed"))) segments.insert(*number);
  }
  size_t joined_count = 0;
  for (const uint32_t first : joined_files | std::views::reverse) {
    if (uint64_t{first} + kSegmentsInJoinedFile <= from || joined_count >= most) break;
    const auto file = JoinedFile::open(journal, first);
    for (const uint32_t segment : file ? file->segments() : std::vector<uint32_t>()) {
      segments.insert(segment);
      ++joined_count;
    }
  }
  std::vector<uint32_t> found(segments.lower_bound(from), segments.end());
  found.erase(found.begin(), found.end() - static_cast<ptrdiff_t>(std::min(most, found.size())));
  return found;
}

std::vector<fs::path> export_states_of(const fs::path& directory, const std::string& run_folder) {
  std::vector<fs::path> found;
  for (const std::string& destination : list_folder(exports_folder(directory))) {
    const fs::path states = exports_folder(directory) / destination;
    for (const std::string& name : list_folder(states)) {
      if (name.starts_with(run_folder + ".")) found.push_back(states / name);
    }
  }
  return found;
}

}  // namespace

fs::path run_directory(const std::optional<std::string>& argument) {
  if (argument && !argument->empty()) return *argument;
  return environment("STEPWATCH_DIR").value_or("stepwatch-runs");
}

std::string run_folder_name(std::string_view project, std::string_view name) {
  constexpr size_t kExcerptLength = 40;
  std::string excerpt(name.substr(0, kExcerptLength));
  for (char& c : excerpt) {
    const bool safe = (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
    if (!safe) c = '_';
  }
  const std::string identity = fmt::format("{}:{}{}", project.size(), project, name);
  return fmt::format("{}-{:016x}", excerpt, XXH3_64bits(identity.data(), identity.size()));
}

bool may_hold_run(std::string_view run_folder, std::string_view name) {
  const std::string example = run_folder_name("", name);
  return run_folder.starts_with(std::string_view(example).substr(0, example.rfind('-') + 1));
}

std::vector<std::string> list_journals(const fs::path& run_folder) {
  std::vector<std::string> names = list_folder(run_folder);
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
  return names;
}

fs::path journal_path(const fs::path& directory, const Header& header) {
  return runs_folder(directory) / run_folder_name(header.project, header.name) /
         header.folder_name();
}

void create_journal_folder(const fs::path& journal) {
  create_folders_in(journal.parent_path().parent_path().parent_path(), journal.parent_path());
  // Only its writer has anything to do in it.
  fs::create_directory(journal);
}

void require_ordinary_files(const fs::path& directory) {
  if (filesystem_of(directory) != Filesystem::kNetwork) return;
  const fs::path first = directory / (".draft-" + random_id());
  const fs::path second = directory / (".draft-" + random_id());
  std::error_code failure;
  try {
    fs::create_directories(directory);
    File(first, O_WRONLY | O_CREAT).write_at(0, "12");
  } catch (const std::system_error&) {
    return;  // a mount that is away or full may come back
  }
  try {
    const File again(first, O_WRONLY);
    again.write_at(0, "3");
    again.sync();
    fs::rename(first, second);
  } catch (const std::system_error& error) {
    failure = error.code();
  }
  std::error_code absent;
  for (const fs::path& path : {first, second}) fs::remove(path, absent);
  constexpr int kLasting[] = {EPERM, EINVAL, ENOSYS, EOPNOTSUPP, EXDEV, ESPIPE};
  if (std::ranges::contains(kLasting, failure.value())) {
    fail(
        "{} cannot hold runs, as its files cannot be changed or renamed ({}). If it is an object "
        "store's mount, record to a disk or a server, and copy runs there once they have ended",
        directory.string(), failure.message());
  }
}

void sync_way_to(const fs::path& journal) {
  const fs::path runs = journal.parent_path().parent_path();
  for (const fs::path& folder : {journal.parent_path(), runs, runs / ".."}) sync_folder(folder);
}

fs::path raw_path(const fs::path& journal, uint32_t segment) {
  return journal / fmt::format("{:08}.raw", segment);
}

fs::path sealed_path(const fs::path& journal, uint32_t segment) {
  return journal / fmt::format("{:08}.sealed", segment);
}

fs::path joined_path(const fs::path& journal, uint32_t first_segment) {
  return journal / fmt::format("{:08}.joined", first_segment);
}

std::vector<uint32_t> list_segments(const fs::path& journal, uint32_t from) {
  return last_segments(journal, from, SIZE_MAX);
}

std::vector<uint32_t> latest_segments(const fs::path& journal) {
  return last_segments(journal, 0, 2);
}

std::vector<std::string> list_stack_requests(const fs::path& directory) {
  std::vector<std::string> names = list_folder(directory);
  std::erase_if(names, [](const std::string& name) { return !name.starts_with("stacks-"); });
  return names;
}

void remove_run(const fs::path& directory, const std::string& run_folder) {
  const fs::path folder = runs_folder(directory) / run_folder;
  create_folders_in(directory, directory / "removed");
  AtomicFile tombstone(directory / "removed" / fmt::format("{}.{}", run_folder, random_id()));
  tombstone.append(fmt::format("{}\n", fmt::join(list_journals(folder), "\n")));
  tombstone.commit();

  // Readers must see the whole run or none of it.
  create_folders_in(directory, staging_folder(directory));
  const fs::path doomed = staging_folder(directory) / random_id();
  std::error_code failure;
  fs::rename(folder, doomed, failure);
  // Another server may have been quicker.
  if (failure && fs::exists(folder)) throw std::system_error(failure, folder);
  fs::remove_all(doomed);

  for (const fs::path& state : export_states_of(directory, run_folder)) fs::remove_all(state);
  fs::remove_all(claims_folder(directory) / run_folder, failure);
}

void move_run(const fs::path& directory, const std::string& run_folder,
              const std::string& new_folder) {
  fs::rename(runs_folder(directory) / run_folder, runs_folder(directory) / new_folder);
  sync_folder(runs_folder(directory));
  for (const fs::path& state : export_states_of(directory, run_folder))
    fs::rename(state, state.parent_path() /
                          (new_folder + state.filename().string().substr(run_folder.size())));
}

Tombstones::Tombstones(const fs::path& directory)
    : folder_(directory / "removed"), files_(list_folder(folder_)) {}

std::set<std::string> Tombstones::journals_of(const std::string& run_folder) const {
  const std::string prefix = run_folder + ".";
  std::set<std::string> journals;
  for (auto name = std::ranges::lower_bound(files_, prefix);
       name != files_.end() && name->starts_with(prefix); ++name) {
    const File file(folder_ / *name, O_RDONLY);
    std::string lines;
    file.read_at(0, file.size(), lines);
    for (const std::string_view line : split(lines, "\n")) journals.emplace(line);
  }
  return journals;
}

}  // namespace stepwatch::journal
