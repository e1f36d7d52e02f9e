#include "recorder/secrets/looks.h"

#include <algorithm>

#include "base/text.h"

namespace stepwatch::recorder {
namespace {

bool is_capital(char c) { return c >= 'A' && c <= 'Z'; }

bool is_one_word(std::string_view value) {
  return std::ranges::all_of(value, [](char c) { return c > ' ' && c <= '~'; });
}

bool has_letters_and_digits(std::string_view value) {
  return std::ranges::any_of(value, is_letter) && std::ranges::any_of(value, is_digit);
}

// Words as a programmer joins them, such as AutoModelForCausalLM.
bool is_camel_case(std::string_view word) {
  if (std::ranges::any_of(word, is_digit)) return false;
  while (!word.empty() && is_capital(word.back())) word.remove_suffix(1);
  const auto parts = split(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  return parts.size() >= 3 && std::ssize(parts) >= std::ranges::count_if(word, is_capital) &&
         std::ranges::all_of(parts, [](std::string_view part) {
           return part.size() >= 2 && part.find_first_of("aeiouy") != std::string_view::npos;
         });
}

// Such as 23.45ms or 1.2e-05.
bool is_measurement(std::string_view value) {
  constexpr size_t kLongestUnit = 5;
  const size_t end = value.find_last_of("0123456789") + 1;
  return value.size() - end <= kLongestUnit && value.contains('.') &&
         parse_number<double>(value.substr(0, end));
}

// Nobody would say it aloud: a UUID, or a long stretch that keeps changing between capitals, small
// letters and digits.
bool looks_random(std::string_view value) {
  constexpr size_t kShortestStretch = 16;
  if (!is_one_word(value)) return false;
  if (value.size() == 36 && std::ranges::count(value, '-') == 4 &&
      value.find_first_not_of("0123456789abcdefABCDEF-") == std::string_view::npos)
    return true;
  const auto kind = [](char c) { return is_digit(c) ? 0 : is_capital(c) ? 1 : 2; };
  return std::ranges::any_of(split(value, "_-./:"), [&](std::string_view stretch) {
    size_t changes = 0;
    for (size_t i = 1; i < stretch.size(); ++i) {
      // A capital that starts a word is how people write.
      const bool starts_word = kind(stretch[i - 1]) == 1 && kind(stretch[i]) == 2;
      changes += kind(stretch[i - 1]) != kind(stretch[i]) && !starts_word ? 1 : 0;
    }
    return stretch.size() >= kShortestStretch && changes * 4 >= stretch.size();
  });
}

// No word of a language: it mixes letters and digits, or looks random.
bool looks_mixed(std::string_view value) {
  constexpr size_t kShortest = 7;
  constexpr size_t kLongerThanWords = 16;
  const bool is_jumble = value.size() >= kLongerThanWords &&
                         std::ranges::all_of(value, is_letter) &&
                         std::ranges::any_of(value.substr(1), is_capital) && !is_camel_case(value);
  return is_jumble || looks_random(value) ||
         (value.size() >= kShortest && is_one_word(value) && has_letters_and_digits(value) &&
          !value.contains('('));
}

// A number, a vocabulary's <think> or [CLS], or a path.
bool is_plain(std::string_view value) {
  constexpr size_t kLongestCount = 15;
  return (value.size() <= kLongestCount &&
          value.find_first_not_of("0123456789/") == std::string_view::npos) ||
         (value.starts_with('<') && value.ends_with('>')) ||
         (value.starts_with('[') && value.ends_with(']')) || is_measurement(value) ||
         (value.starts_with('/') && value.find_first_of("+=") == std::string_view::npos &&
          (value.rfind('/') > 0 || !looks_random(value)));
}

}  // namespace

bool is_secret(std::string_view value, Secrecy secrecy) {
  if (value.empty() || value == kRedacted) return false;
  switch (secrecy) {
    case Secrecy::kNone:
      return false;
    case Secrecy::kIfRandom:
      return !is_plain(value) && looks_random(value);
    case Secrecy::kIfMixed:
      return !is_plain(value) && looks_mixed(value);
    case Secrecy::kUnlessPlain:
      return !is_plain(value);
    case Secrecy::kAlways:
      return true;
  }
  return true;
}

bool is_access_token(std::string_view word) {
  constexpr size_t kShortestToken = 20;
  constexpr std::string_view kPrefixes[] = {"hf_",         "ghp_",   "gho_",     "ghs_",     "ghu_",
                                            "github_pat_", "xoxb-",  "xoxp-",    "glpat-",   "sk-",
                                            "AKIA",        "ASIA",   "AIza",     "dapi",     "eyJ",
                                            "gsk_",        "nvapi-", "sk_live_", "wandb_v1_"};
  // Names such as "hf_causal_lm_for_pretraining" have no long unbroken stretch.
  return word.size() >= kShortestToken &&
         std::ranges::any_of(kPrefixes, [&](auto prefix) { return word.starts_with(prefix); }) &&
         std::ranges::any_of(split(word, "_-"), [](auto stretch) {
           return stretch.size() >= 16 && !is_camel_case(stretch);
         });
}

bool is_placeholder(std::string_view value) {
  const auto is_between = [&](std::string_view open, char close) {
    return value.starts_with(open) && value.ends_with(close);
  };
  const bool is_variable =
      value.size() > 1 && value.starts_with('$') &&
      std::ranges::all_of(value.substr(1), [](char c) { return is_capital(c) || c == '_'; });
  return is_variable || is_between("${", '}') || is_between("$(", ')') || is_between("{", '}') ||
         is_between("<", '>') || value == "%s" ||
         value.find_first_not_of("*.") == std::string_view::npos;
}

}  // namespace stepwatch::recorder
