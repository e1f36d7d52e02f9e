#include <iostream>
#include <iterator>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "query/reader.h"

namespace stepwatch::cli {

int run_query(query::Reader& runs, const Arguments& arguments) {
  const query::Table table =
      runs.sql(arguments.query == "-" ? std::string(std::istreambuf_iterator<char>(std::cin), {})
                                      : arguments.query);
  arguments.json ? print_json(table) : print_table(table);
  return 0;
}

}  // namespace stepwatch::cli
