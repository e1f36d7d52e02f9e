#include "query/table.h"

#include <cmath>

#include "base/clock.h"
#include "base/json.h"
#include "journal/format.h"
#include "query/wire.h"

namespace stepwatch::query {

Cell real_cell(double value) { return std::isnan(value) ? Cell() : value; }

Cell step_cell(int64_t step) { return step == journal::kAbsent ? Cell() : step; }

Cell time_cell(std::optional<int64_t> unix_ns) { return unix_ns ? to_seconds(*unix_ns) : Cell(); }

std::string to_json_text(const Table& table) { return "[" + to_json_objects(table, ",\n") + "]"; }

std::string to_json_objects(const Table& table, std::string_view separator) {
  std::vector<std::string> keys;
  for (const std::string& column : table.columns) keys.push_back(to_text(column) + ":");
  std::string text;
  for (const Row& row : table.rows) {
    text.append(text.empty() ? "" : separator).append("{");
    for (size_t i = 0; i < row.size(); ++i) {
      text.append(i > 0 ? "," : "").append(keys[i]).append(to_text(json_of(row[i])));
    }
    text += '}';
  }
  return text;
}

}  // namespace stepwatch::query
