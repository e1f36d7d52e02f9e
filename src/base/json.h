#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stepwatch {

using Json = nlohmann::json;

// Always valid JSON: bytes that are not UTF-8 become U+FFFD.
std::string to_text(const Json& value, int indent = -1);

// Null for text that is not JSON or that nests deeper than 100 levels.
Json parse_json(std::string_view text);

// The same for what Python writes, whose bare NaN and infinities become the strings below.
Json parse_python_json(std::string_view text);

// JSON has no NaN or infinities, so they become "NaN", "Infinity" and "-Infinity".
Json json_number(double value);

// The reverse. Nothing for any other value.
std::optional<double> number_in(const Json& value);

// The values of nested objects, under their keys joined by '/'. An empty object is a value.
std::vector<std::pair<std::string, const Json*>> leaves_of(const Json& object);

// Empty unless `object` has text under `key`.
std::string text_field(const Json& object, const char* key);

std::string valid_utf8(std::string_view bytes);

}  // namespace stepwatch

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) {
    out = value ? json(*value) : json(nullptr);
  }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional<T>(in.get<T>());
  }
};
