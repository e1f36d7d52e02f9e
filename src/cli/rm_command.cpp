#include <map>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "query/runs.h"

namespace stepwatch::cli {

int remove_runs(query::Runs& runs, const Arguments& arguments) {
  // Every name is checked before anything is deleted.
  std::map<std::string, std::string> names_by_folder;
  for (const std::string& run : arguments.runs) {
    runs.with_run(run, [&](auto& /*store*/, const query::RunView& view) {
      if (!view.latest().end_unix_ns && !arguments.force) {
        fail("run '{}' is still running; stop it first, or pass --force", run);
      }
      names_by_folder[view.folder] = view.project + "/" + view.name;
    });
  }
  runs.take_warnings();
  Json removed = Json::array();
  for (const auto& [folder, name] : names_by_folder) {
    runs.remove(folder);
    removed.push_back(name);
    if (!arguments.json) print_line("Removed " + name);
  }
  if (arguments.json) print_json(Json{{"removed", removed}});
  return 0;
}

}  // namespace stepwatch::cli
