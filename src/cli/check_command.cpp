#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "journal/layout.h"
#include "journal/reader.h"
#include "query/runs.h"

namespace stepwatch::cli {
namespace {

struct Tally {
  size_t journals = 0;
  size_t records = 0;
  Json problems = Json::array();
  Json notes = Json::array();
};

// Reads the files themselves, since the index may be older than the damage.
void check_journal(const fs::path& path, Tally& tally) {
  using journal::WriterState;
  ++tally.journals;
  size_t records = 0;
  bool ended = false;
  const journal::Visitor visitor{
      .on_record =
          [&](const journal::Record& record) {
            ++records;
            ended |= record.type == journal::RecordType::kEnd;
          },
      .on_damage =
          [&](const journal::Damage& damage) {
            (damage.kind == journal::Damage::Kind::kTornTail ? tally.notes : tally.problems)
                .push_back({{"file", damage.file.string()},
                            {"offset", damage.offset},
                            {"message", damage.describe()}});
          }};
  const auto report = [&](const std::string& message) {
    tally.problems.push_back({{"file", path.string()}, {"offset", nullptr}, {"message", message}});
  };
  try {
    const auto header = journal::read_header(path);
    journal::Offset offset;
    const bool arriving = fs::exists(journal::arriving_marker(path));
    journal::read_journal(
        path, offset, arriving ? WriterState::kBeingShipped : WriterState::kMayBeAlive, visitor);
    if (!arriving &&
        (!header || ended ||
         liveness(header->machine, header->process, header->start_unix_ns) == Liveness::kDead)) {
      journal::read_journal(path, offset, WriterState::kGone, visitor);
    }
    if (!header && records > 0 && !journal::read_header(path)) {
      report(path.string() + ": no header is intact, so its records belong to no run");
    }
  } catch (const std::exception& error) {
    report(error.what());
  }
  tally.records += records;
}

}  // namespace

int check_journals(query::Runs& runs, const Arguments& arguments) {
  const fs::path root = journal::runs_folder(runs.directory());
  std::vector<std::string> folders;
  for (const std::string& run : arguments.runs) {
    runs.with_run(
        run, [&](auto& /*store*/, const query::RunView& view) { folders.push_back(view.folder); });
  }
  runs.take_warnings();
  if (arguments.runs.empty()) folders = list_folder(root);

  Tally tally;
  for (const std::string& folder : folders) {
    for (const std::string& name : journal::list_journals(root / folder))
      check_journal(root / folder / name, tally);
  }
  if (arguments.json) {
    print_json(Json{{"ok", tally.problems.empty()},
                    {"journals", tally.journals},
                    {"records", tally.records},
                    {"problems", tally.problems},
                    {"notes", tally.notes}});
  } else {
    for (const Json& problem : tally.problems) print_line(problem["message"].get<std::string>());
    for (const Json& note : tally.notes) print_line("note: " + note["message"].get<std::string>());
    print_line(fmt::format(
        "{}, {} intact: {}.", counted(tally.journals, "journal"), counted(tally.records, "record"),
        tally.problems.empty() ? "no damage" : counted(tally.problems.size(), "problem")));
  }
  return tally.problems.empty() ? 0 : 1;
}

}  // namespace stepwatch::cli
