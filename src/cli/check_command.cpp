#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "query/reader.h"

namespace stepwatch::cli {

int check_journals(query::Reader& runs, const Arguments& arguments) {
  const Json result = runs.check(arguments.runs);
  const Json& problems = result["problems"];
  if (arguments.json) {
    print_json(result);
  } else {
    for (const Json& problem : problems) print_line(problem["message"].get<std::string>());
    for (const Json& note : result["notes"])
      print_line("note: " + note["message"].get<std::string>());
    print_line(fmt::format("{}, {} intact: {}.", counted(result["journals"], "journal"),
                           counted(result["records"], "record"),
                           problems.empty() ? "no damage" : counted(problems.size(), "problem")));
  }
  return problems.empty() ? 0 : 1;
}

}  // namespace stepwatch::cli
