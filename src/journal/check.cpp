#include "journal/check.h"

#include "journal/layout.h"
#include "journal/reader.h"

namespace stepwatch::journal {
namespace {

struct Tally {
  size_t journals = 0;
  size_t records = 0;
  Json problems = Json::array();
  Json notes = Json::array();
};

// Reads the files themselves, since the index may be older than the damage.
void check_journal(const fs::path& path, Tally& tally) {
  ++tally.journals;
  size_t records = 0;
  bool ended = false;
  const Visitor visitor{
      .on_record =
          [&](const Record& record) {
            ++records;
            ended |= record.type == RecordType::kEnd;
          },
      .on_damage =
          [&](const Damage& damage) {
            (damage.kind == Damage::Kind::kTornTail ? tally.notes : tally.problems)
                .push_back({{"file", damage.file.string()},
                            {"offset", damage.offset},
                            {"message", damage.describe()}});
          }};
  const auto report = [&](const std::string& message) {
    tally.problems.push_back({{"file", path.string()}, {"offset", nullptr}, {"message", message}});
  };
  try {
    const auto header = read_header(path);
    Offset offset;
    const bool arriving = fs::exists(arriving_marker(path));
    read_journal(path, offset, arriving ? WriterState::kBeingShipped : WriterState::kMayBeAlive,
                 visitor);
    if (!arriving &&
        (!header || ended ||
         liveness(header->machine, header->process, header->start_unix_ns) == Liveness::kDead)) {
      read_journal(path, offset, WriterState::kGone, visitor);
    }
    if (!header && records > 0 && !read_header(path)) {
      report(path.string() + ": no header is intact, so its records belong to no run");
    }
  } catch (const std::exception& error) {
    report(error.what());
  }
  tally.records += records;
}

}  // namespace

Json check_runs(const fs::path& directory, const std::vector<std::string>& run_folders) {
  Tally tally;
  for (const std::string& folder : run_folders) {
    const fs::path run = runs_folder(directory) / folder;
    for (const std::string& name : list_journals(run)) check_journal(run / name, tally);
  }
  return {{"ok", tally.problems.empty()},
          {"journals", tally.journals},
          {"records", tally.records},
          {"problems", tally.problems},
          {"notes", tally.notes}};
}

}  // namespace stepwatch::journal
