#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "importers/import.h"
#include "journal/layout.h"
#include "query/reader.h"

namespace stepwatch::cli {

int import_run(query::Reader& /*runs*/, const Arguments& arguments) {
  const std::string name =
      arguments.run.empty()
          ? (fs::absolute(arguments.path) / "").lexically_normal().parent_path().stem().string()
          : arguments.run;
  const std::string project = arguments.project.value_or(
      environment("STEPWATCH_PROJECT").value_or(std::string(journal::kDefaultProject)));
  const importers::ImportResult result =
      importers::import_file(arguments.path, journal::run_directory(arguments.dir), project, name);
  if (arguments.json) {
    print_json(Json{{"project", project},
                    {"name", name},
                    {"ranks", result.ranks},
                    {"steps", result.steps},
                    {"rows", result.rows},
                    {"already_imported", result.already_there}});
    return 0;
  }
  const std::string run = project + "/" + name;
  print_line(fmt::format(
      "{} {}: {}, {}, {}.", result.already_there ? "Already imported" : "Imported", run,
      counted(result.ranks, "rank"), counted(result.steps, "step"), counted(result.rows, "row")));
  print_line(fmt::format("Next: stepwatch diagnose {}{}", shell_word(run),
                         arguments.dir ? " --dir " + shell_word(*arguments.dir) : ""));
  return 0;
}

}  // namespace stepwatch::cli
