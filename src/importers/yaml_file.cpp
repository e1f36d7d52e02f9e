#include "importers/yaml_file.h"

#include <yaml-cpp/yaml.h>

#include "base/error.h"
#include "base/text.h"
#include "importers/files.h"

namespace stepwatch::importers {
namespace {

constexpr size_t kMaxYamlBytes = 1 << 20;

Json scalar_in(const YAML::Node& node) {
  const std::string& text = node.Scalar();
  const bool is_quoted = node.Tag() == "!";
  if (is_quoted) return valid_utf8(text);
  if (lower(text) == "true" || lower(text) == "false") return lower(text) == "true";
  if (const auto whole = parse_number<int64_t>(text)) return *whole;
  const auto real = parse_number<double>(text);
  return real && std::isfinite(*real) ? Json(*real) : Json(valid_utf8(text));
}

// Aliases can make a small file stand for a huge value, or for one that holds itself.
Json convert(const YAML::Node& node, int depth, size_t& bytes_left) {
  constexpr int kMaxDepth = 50;
  const size_t bytes = sizeof(Json) + node.Scalar().size();
  if (depth > kMaxDepth || bytes > bytes_left)
    throw YAML::Exception(node.Mark(), "it is too large");
  bytes_left -= bytes;
  if (node.IsScalar()) return scalar_in(node);
  Json value = node.IsMap() ? Json::object() : node.IsSequence() ? Json::array() : Json();
  for (const auto& item : node) {
    node.IsMap()
        ? void(value[valid_utf8(item.first.Scalar())] = convert(item.second, depth + 1, bytes_left))
        : value.push_back(convert(item, depth + 1, bytes_left));
  }
  return value;
}

}  // namespace

Json read_yaml_mapping(const fs::path& path) try {
  size_t bytes_left = 8 * kMaxYamlBytes;
  const Json value = convert(YAML::Load(read_whole(path, kMaxYamlBytes)), 0, bytes_left);
  if (!value.is_object() && !value.is_null()) fail("{}: this YAML is not a mapping", path.string());
  return value.is_null() ? Json::object() : value;
} catch (const YAML::Exception& error) {
  fail("{}: line {}: {}", path.string(), error.mark.line + 1, error.msg);
}

}  // namespace stepwatch::importers
