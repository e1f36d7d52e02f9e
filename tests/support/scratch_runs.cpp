#include "support/scratch_runs.h"

#include <fmt/format.h>

namespace stepwatch::test {

std::string ScratchRuns::sql(const std::string& query) {
  const auto text_of = []<typename T>(const T& value) -> std::string {
    if constexpr (std::is_same_v<T, std::monostate>) {
      return "-";
    } else {
      return fmt::to_string(value);
    }
  };
  std::vector<std::string> rows;
  for (const query::Row& row : runs_.sql(query).rows) {
    std::vector<std::string> cells;
    for (const query::Cell& cell : row) cells.push_back(std::visit(text_of, cell));
    rows.push_back(fmt::to_string(fmt::join(cells, " ")));
  }
  return fmt::to_string(fmt::join(rows, "|"));
}

}  // namespace stepwatch::test
