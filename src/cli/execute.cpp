#include <cstdio>

#include "base/text.h"
#include "cli/commands.h"
#include "journal/layout.h"
#include "query/runs.h"

namespace stepwatch::cli {

int execute(Command command, const Arguments& arguments) {
  query::Runs runs(journal::run_directory(arguments.dir));
  int status = 1;
  std::string failure;
  try {
    status = command(runs, arguments);
    if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "stdout");
  } catch (const std::exception& error) {
    status = 1;
    failure = error.what();
  }
  for (const std::string& warning : runs.take_warnings()) {
    fmt::print(stderr, "stepwatch: warning: {}\n", printable(warning));
  }
  if (!failure.empty()) fmt::print(stderr, "stepwatch: {}\n", printable(failure));
  return status;
}

}  // namespace stepwatch::cli
