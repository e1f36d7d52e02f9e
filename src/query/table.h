#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace stepwatch::query {

// An SQL value: null, integer, real or text.
using Cell = std::variant<std::monostate, int64_t, double, std::string>;
using Row = std::vector<Cell>;

struct Table {
  std::vector<std::string> columns;
  std::vector<Row> rows;
};

inline Cell integer_cell(std::integral auto value) { return static_cast<int64_t>(value); }

template <typename Integer>
Cell integer_cell(const std::optional<Integer>& value) {
  return value ? integer_cell(*value) : Cell();
}

// NaN is null, so that it passes no comparison.
Cell real_cell(double value);

// Null for journal::kAbsent.
Cell step_cell(int64_t step);

// Unix seconds.
Cell time_cell(std::optional<int64_t> unix_ns);

// An array of objects, with keys in the columns' order.
std::string to_json_text(const Table& table);
std::string to_json_objects(const Table& table, std::string_view separator);

}  // namespace stepwatch::query
