#include "api/run_search.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "model/config_values.h"

namespace stepwatch::api {
namespace {

constexpr std::string_view kSigns = "<=>!";

bool is_sign(char c) { return kSigns.find(c) != std::string_view::npos; }

// Spaces around a sign are dropped, so that `lr < 0.01` is one piece.
std::vector<std::string> pieces_of(std::string_view typed) {
  std::vector<std::string> pieces;
  char quote = 0;
  bool has_gap = true;
  for (size_t i = 0; i < typed.size(); ++i) {
    const char c = typed[i];
    const bool is_comma_between = c == ',' && (i + 1 == typed.size() || typed[i + 1] == ' ');
    if (quote == 0 && (c == ' ' || is_comma_between)) {
      has_gap = true;
      continue;
    }
    const bool follows_sign =
        !pieces.empty() && !pieces.back().empty() && is_sign(pieces.back().back());
    if (pieces.empty() || (has_gap && !follows_sign && !is_sign(c))) pieces.emplace_back();
    if (quote == 0 && (c == '"' || c == '\'') && (has_gap || follows_sign)) {
      quote = c;
    } else if (c == quote) {
      quote = 0;
    } else {
      pieces.back() += c;
    }
    has_gap = false;
  }
  return pieces;
}

bool orders(std::string_view relation) { return relation.find_first_of("<>") != relation.npos; }

}  // namespace

bool is_same_field(std::string_view typed, std::string_view name) {
  const auto plain = [](unsigned char c) { return c == '.' ? '/' : std::tolower(c); };
  return std::ranges::equal(typed, name, {}, plain, plain);
}

RunSearch::RunSearch(std::string_view typed) {
  for (std::string& piece : pieces_of(typed)) {
    const std::string word = lower(piece);
    if (word == "or" || word == "||") {
      alternatives_.emplace_back();
    } else if (word != "and" && word != "&&") {
      alternatives_.back().push_back(parse(std::move(piece)));
    }
  }
  std::erase_if(alternatives_, [](const auto& terms) { return terms.empty(); });
}

RunSearch::Term RunSearch::parse(std::string text) {
  const size_t at = text.find_first_of(kSigns);
  if (at == 0 || at == std::string::npos) return {.text = std::move(text), .is_understood = true};
  const size_t end = std::min(text.find_first_not_of(kSigns, at), text.size());
  return {text, text.substr(0, at), text.substr(at, end - at), text.substr(end)};
}

// Empty if the condition has a form that can be tested.
std::string RunSearch::flaw_in(const Term& term) {
  constexpr std::string_view kRelations[] = {"=", "==", "!=", "<", "<=", ">", ">="};
  if (std::ranges::count(kRelations, term.relation) == 0)
    return "compare with =, !=, <, <=, > or >=";
  if (orders(term.relation) && model::config_number(term.value).is_null())
    return fmt::format("{} needs a number after it", term.relation);
  return "";
}

bool RunSearch::holds(const Term& term, const Json& value) {
  const bool is_negated = term.relation == "!=";
  if (value.is_array()) {
    const auto item_holds = [&](const Json& item) { return holds(term, item); };
    return is_negated ? std::ranges::all_of(value, item_holds)
                      : std::ranges::any_of(value, item_holds);
  }
  const auto allows = [&](char sign) {
    return (term.relation.find(sign) != std::string::npos) != is_negated;
  };
  const Json own = model::config_number(value);
  if (const Json wanted = model::config_number(term.value); own.is_number() && wanted.is_number())
    return allows(own < wanted ? '<' : wanted < own ? '>' : '=');
  const std::string text = value.is_string() ? value.get<std::string>() : to_text(value);
  return !orders(term.relation) && (lower(text) == lower(term.value)) != is_negated;
}

bool RunSearch::matches(std::string_view text, const Lookup& lookup) {
  bool matches_any = alternatives_.empty();
  for (std::vector<Term>& terms : alternatives_) {
    bool matches_all = true;
    for (Term& term : terms) {
      if (!matches_all && term.is_understood) continue;
      const auto value =
          term.field.empty() || !flaw_in(term).empty() ? std::nullopt : lookup(term.field);
      const bool is_met = value ? holds(term, *value) : text.find(lower(term.text)) != text.npos;
      term.is_understood |= value || is_met;
      matches_all &= is_met;
    }
    matches_any |= matches_all;
  }
  return matches_any;
}

std::vector<std::string> RunSearch::not_understood() const {
  std::vector<std::string> sentences;
  for (const std::vector<Term>& terms : alternatives_) {
    for (const Term& term : terms) {
      if (term.is_understood) continue;
      std::string flaw = flaw_in(term);
      if (flaw.empty())
        flaw = fmt::format("no run has a config key, a metric or a column '{}'", term.field);
      sentences.push_back(fmt::format("'{}' was not understood: {}.", term.text, flaw));
    }
  }
  return sentences;
}

}  // namespace stepwatch::api
