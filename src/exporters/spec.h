// What STEPWATCH_EXPORT and --export say.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace stepwatch::exporters {

struct Spec {
  std::string kind;
  std::string target;
  std::vector<std::string> keys;  // shell globs
  std::vector<std::string> ignore;
  std::map<std::string, std::string> options;

  // The step's time and, without `keys`, all that the job logs.
  bool wants(std::string_view key) const;

  std::optional<std::string> option(const std::string& name) const;

  // For messages. A URL's path may be its secret, so this has only the host.
  std::string label() const;
};

// Words such as `otlp=http://host:4318,keys=loss*`, with white space between them. Throws Error.
std::vector<Spec> parse_specs(std::string_view text);

}  // namespace stepwatch::exporters
