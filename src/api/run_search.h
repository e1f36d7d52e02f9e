// What people type to search runs: words, and conditions such as `lr<0.01`.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace stepwatch::api {

// Letter case is ignored, and a dot is the same as a slash.
bool is_same_field(std::string_view typed, std::string_view name);

// Terms must all hold. "and" and commas between them are allowed, and "or" begins an alternative.
// Quotes keep a value's spaces.
class RunSearch {
 public:
  // A run's value of the field with this name, or a list of values. Nothing if it has no such
  // field.
  using Lookup = std::function<std::optional<Json>(const std::string& field)>;

  explicit RunSearch(std::string_view typed);

  // `text` is in lower case. A condition on a field that the run lacks is looked for in it like a
  // word, since runs are often named "lr=0.01".
  bool matches(std::string_view text, const Lookup& lookup);

  // A sentence for each condition that made no sense for any of the runs that `matches` has seen.
  std::vector<std::string> not_understood() const;

 private:
  struct Term {
    std::string text;
    std::string field{};  // empty for a word
    std::string relation{};
    std::string value{};
    bool is_understood = false;
  };

  static Term parse(std::string text);
  static std::string flaw_in(const Term& term);
  static bool holds(const Term& term, const Json& value);

  std::vector<std::vector<Term>> alternatives_{1};
};

}  // namespace stepwatch::api
