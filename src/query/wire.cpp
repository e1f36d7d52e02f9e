#include "query/wire.h"

#include <fmt/format.h>

#include <cmath>

namespace stepwatch::query {
namespace {

template <typename TextOf>
void append_list(std::string& out, size_t count, TextOf text_of) {
  out += '[';
  for (size_t i = 0; i < count; ++i) out.append(i > 0 ? "," : "").append(text_of(i));
  out += ']';
}

void append_integers(std::string& out, const std::vector<int64_t>& numbers) {
  append_list(out, numbers.size(), [&](size_t i) {
    return numbers[i] == journal::kAbsent ? "null" : fmt::to_string(numbers[i]);
  });
}

std::vector<int64_t> integers_from(const Json& list) {
  std::vector<int64_t> numbers;
  for (const Json& item : list)
    numbers.push_back(item.is_null() ? journal::kAbsent : item.get<int64_t>());
  return numbers;
}

}  // namespace

std::string real_text(double value) {
  if (!std::isfinite(value)) return to_text(json_number(value));
  std::string text = fmt::to_string(value);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

Json json_of(const Cell& cell) {
  if (const auto* integer = std::get_if<int64_t>(&cell)) return *integer;
  if (const auto* real = std::get_if<double>(&cell)) return json_number(*real);
  if (const auto* text = std::get_if<std::string>(&cell)) return *text;
  return {};
}

Cell cell_of(const Json& value) {
  if (value.is_null()) return {};
  if (value.is_boolean()) return integer_cell(value.get<bool>());
  if (value.is_number_float() || (value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX))
    return value.get<double>();
  if (value.is_number()) return value.get<int64_t>();
  return value.is_string() ? value.get<std::string>() : to_text(value);
}

std::string wire_fields(const Table& table) {
  Json not_finite = Json::array();
  std::string out = R"("columns":)" + to_text(table.columns) + R"(,"rows":)";
  append_list(out, table.rows.size(), [&](size_t row) {
    std::string cells;
    append_list(cells, table.columns.size(), [&](size_t column) {
      const Cell& cell = table.rows[row][column];
      const auto* const real = std::get_if<double>(&cell);
      if (real != nullptr && !std::isfinite(*real)) not_finite.push_back({row, column});
      if (const auto* integer = std::get_if<int64_t>(&cell)) return fmt::to_string(*integer);
      return real != nullptr ? real_text(*real) : to_text(json_of(cell));
    });
    return cells;
  });
  return out.append(R"(,"not_finite":)").append(to_text(not_finite));
}

Table table_from(const Json& reply) {
  Table table{reply.at("columns"), {}};
  for (const Json& cells : reply.at("rows")) {
    Row& row = table.rows.emplace_back();
    for (size_t i = 0; i < table.columns.size(); ++i) row.push_back(cell_of(cells.at(i)));
  }
  for (const Json& place : reply.at("not_finite")) {
    const size_t row = place.at(0);
    const size_t column = place.at(1);
    table.rows.at(row).at(column) = number_in(reply["rows"].at(row).at(column)).value_or(NAN);
  }
  return table;
}

std::string wire_fields(const History& history, const std::vector<std::string>& keys) {
  std::string out = R"("keys":)" + to_text(keys) + R"(,"step":)";
  append_integers(out, history.steps);
  append_integers(out += R"(,"rank":)", history.ranks);
  append_list(out += R"(,"time":)", history.times.size(),
              [&](size_t i) { return real_text(history.times[i]); });
  append_list(out += R"(,"values":)", keys.size(), [&](size_t key) {
    const History::Values& values = history.keys[key];
    std::string list;
    append_list(list, values.numbers.size(), [&](size_t i) {
      return values.present[i] != 0 ? real_text(values.numbers[i]) : "null";
    });
    return list;
  });
  return out;
}

History history_from(const Json& reply) {
  History history{
      integers_from(reply.at("step")), integers_from(reply.at("rank")), reply.at("time"), {}};
  for (const Json& list : reply.at("values")) {
    History::Values& values = history.keys.emplace_back();
    for (const Json& item : list) {
      values.numbers.push_back(number_in(item).value_or(NAN));
      values.present.push_back(item.is_null() ? 0 : 1);
    }
  }
  return history;
}

}  // namespace stepwatch::query
