#include "base/json.h"

#include <algorithm>
#include <cmath>

namespace stepwatch {

std::string to_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json parse_json(std::string_view text) {
  // Copying and printing recurse, so depth is bounded where a document enters.
  constexpr int kMaxDepth = 100;
  bool too_deep = false;
  const auto watch_depth = [&](int depth, Json::parse_event_t, Json&) {
    too_deep |= depth > kMaxDepth;
    return !too_deep;
  };
  const bool may_be_deep =
      std::ranges::count_if(text, [](char c) { return c == '[' || c == '{'; }) > kMaxDepth;
  Json value = Json::parse(text, may_be_deep ? Json::parser_callback_t(watch_depth) : nullptr,
                           /*allow_exceptions=*/false);
  return too_deep || value.is_discarded() ? Json() : value;
}

Json parse_python_json(std::string_view text) {
  constexpr std::string_view kWords[] = {"NaN", "Infinity", "-Infinity"};
  if (text.find("NaN") == text.npos && text.find("Infinity") == text.npos) return parse_json(text);
  std::string quoted;
  for (bool in_string = false; !text.empty();) {
    const auto* const word =
        std::ranges::find_if(kWords, [&](auto one) { return !in_string && text.starts_with(one); });
    const bool is_word = word != std::end(kWords);
    const std::string_view token = text.substr(0, is_word ? word->size() : text[0] == '\\' ? 2 : 1);
    quoted.append(is_word ? "\"" : "").append(token).append(is_word ? "\"" : "");
    in_string ^= token == "\"";
    text.remove_prefix(token.size());
  }
  return parse_json(quoted);
}

std::optional<double> number_in(const Json& value) {
  if (value.is_number()) return value.get<double>();
  if (!value.is_string()) return std::nullopt;
  const auto& text = value.get_ref<const std::string&>();
  if (text == "NaN") return NAN;
  if (text == "Infinity" || text == "-Infinity") return text[0] == '-' ? -INFINITY : INFINITY;
  return std::nullopt;
}

Json json_number(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return value;
}

std::vector<std::pair<std::string, const Json*>> leaves_of(const Json& object) {
  std::vector<std::pair<std::string, const Json*>> leaves;
  for (const auto& [key, value] : object.items()) {
    if (!value.is_object() || value.empty()) {
      leaves.emplace_back(key, &value);
      continue;
    }
    for (const auto& [below, leaf] : leaves_of(value)) leaves.emplace_back(key + "/" + below, leaf);
  }
  return leaves;
}

std::string text_field(const Json& object, const char* key) {
  const auto field = object.find(key);
  return field != object.end() && field->is_string() ? field->get<std::string>() : "";
}

std::string valid_utf8(std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](unsigned char c) { return c < 0x80; })) {
    return std::string(bytes);
  }
  return Json::parse(to_text(bytes)).get<std::string>();
}

}  // namespace stepwatch
