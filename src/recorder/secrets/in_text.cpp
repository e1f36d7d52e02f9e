#include "recorder/secrets/in_text.h"

#include <algorithm>

#include "base/text.h"
#include "recorder/secrets/looks.h"
#include "schema/words.h"

namespace stepwatch::recorder {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kKeyTitleEnd = "PRIVATE KEY-----";
// No value is looked for further than this, so that the time taken is linear in the text's length.
constexpr size_t kLongestValue = 8192;

struct Range {
  size_t first = 0;
  size_t last = 0;

  bool empty() const { return first >= last; }
  std::string_view of(std::string_view text) const { return text.substr(first, last - first); }
};

bool is_name_character(char c) { return is_letter(c) || is_digit(c) || c == '_' || c == '-'; }

size_t find_or_end(std::string_view text, std::string_view any_of, size_t from) {
  return std::min(text.find_first_of(any_of, from), text.size());
}

size_t skip(std::string_view text, std::string_view any_of, size_t from) {
  return std::min(text.find_first_not_of(any_of, from), text.size());
}

// The password of "://user:password@host", or the user if it stands alone, as tokens do.
Range url_credentials(std::string_view text, size_t authority) {
  std::string_view rest = Range{authority, find_or_end(text, " \t\n\"'", authority)}.of(text);
  if (rest.starts_with('[')) return {};  // an IPv6 address
  const size_t colon = rest.find(':');
  // A password may hold an unescaped '/', so a path ends the search only if no password began.
  const size_t path = find_or_end(rest, "/?#", 0);
  const std::string_view port = colon < path ? rest.substr(colon + 1, path - colon - 1) : "0";
  const bool has_password = !parse_number<int>(port) && !is_placeholder(port);
  if (!has_password) rest = rest.substr(0, path);
  size_t at = rest.substr(0, path).rfind('@');
  if (at == kNowhere) at = rest.find('@');
  if (at == kNowhere) return {};
  if (colon < at) {
    const Range password{authority + colon + 1, authority + at};
    return is_placeholder(password.of(text)) ? Range{} : password;
  }
  return at >= 16 ? Range{authority, authority + at} : Range{};
}

// What lies between the two lines that frame a private key in PEM.
Range private_key_after(std::string_view text, size_t title) {
  const size_t title_end = text.substr(0, title + 40).find(kKeyTitleEnd, title);
  if (title_end == kNowhere) return {};
  const size_t body = title_end + kKeyTitleEnd.size();
  const size_t end = std::min(text.find("-----END", body), find_or_end(text, "\"'", body));
  return end - body >= 16 ? Range{body, end} : Range{};
}

// How a name is joined to its value.
enum class Form {
  kNone,
  kOption,     // --name value, "--name", "value" and ?name=value
  kTight,      // name=value and "name": value
  kSpaced,     // name = value
  kColon,      // name: value
  kStatement,  // name is value, name == value and "name", value
};

struct Joint {
  Form form = Form::kNone;
  size_t value = 0;
};

Joint joint_after(std::string_view text, Range name) {
  const bool is_flag = text[name.first] == '-';
  const bool is_query =
      name.first > 0 && (text[name.first - 1] == '?' || text[name.first - 1] == '&');
  const size_t closed = skip(text, "\\\"']", name.last);
  const bool is_quoted = closed > name.last;
  const size_t sign = skip(text, " \t", closed);
  const std::string_view rest = text.substr(sign);
  const auto joint = [&](Form form, size_t length) {
    return Joint{form, skip(text, " \t", sign + length)};
  };
  if (rest.starts_with("==") || rest.starts_with("is ")) return joint(Form::kStatement, 2);
  if (rest.starts_with('='))
    return joint(is_flag || is_query ? Form::kOption
                 : sign > closed     ? Form::kSpaced
                                     : Form::kTight,
                 1);
  if (is_quoted && rest.starts_with(':')) return joint(Form::kTight, 1);
  if (is_quoted && rest.starts_with(','))
    return joint(is_flag ? Form::kOption : Form::kStatement, 1);
  for (const std::string_view annotated : {": str = ", ": str | None = ", ": Optional[str] = "}) {
    if (rest.starts_with(annotated)) return joint(Form::kSpaced, annotated.size());
  }
  if (sign > closed && rest.starts_with("...."))
    return joint(Form::kTight, skip(rest, ".", 0));  // Megatron's arguments
  if (rest.starts_with("| ")) return joint(Form::kStatement, 1);
  if (rest.starts_with(':'))
    return joint(rest.starts_with(": ") ? Form::kColon : Form::kStatement, 1);
  return is_flag && sign > closed ? joint(Form::kOption, 0) : Joint{};
}

struct Value {
  Range range;
  bool is_quoted = false;
  bool has_scheme = false;  // as in "Bearer abc"
};

// A quote that was opened with a backslash also closes with one.
size_t closing_quote(std::string_view text, size_t opening) {
  const bool is_escaped = opening > 0 && text[opening - 1] == '\\';
  size_t at = text.find(text[opening], opening + 1);
  while (!is_escaped && at != kNowhere && text[at - 1] == '\\')
    at = text.find(text[opening], at + 1);
  return std::min(at, text.size());
}

Value value_at(std::string_view text, size_t first, std::string_view ends = " \t\r\n;\"'") {
  Value value;
  // The quote may be escaped, follow Python's prefix for bytes or a format, or begin a list.
  const size_t quote = std::min(skip(text, "\\bf[", first), first + 1);
  value.is_quoted = quote < text.size() && (text[quote] == '"' || text[quote] == '\'');
  const bool is_list = value.is_quoted && text[first] == '[';
  if (value.is_quoted) first = quote + 1;
  for (const std::string_view scheme : {"basic ", "bearer ", "token "}) {
    if (lower(text.substr(first, scheme.size())) != scheme) continue;
    first += scheme.size();
    value.has_scheme = true;
  }
  size_t last = value.is_quoted ? closing_quote(text, quote) : find_or_end(text, ends, first);
  if (is_list) last = std::max(last, find_or_end(text, "]\n", last) - 1);
  if (!value.is_quoted && text.substr(first).starts_with('<'))
    last = std::max(last, std::min(find_or_end(text, ">\n", first) + 1, text.size()));
  const std::string_view punctuation = value.is_quoted ? "\\" : ",.)";
  while (last > first && punctuation.contains(text[last - 1])) --last;
  value.range = {first, last};
  return value;
}

// Whether an unquoted value is a piece of a program: a keyword, a call, or a variable that is
// passed as an argument.
bool is_code(std::string_view text, Range name, Range value) {
  constexpr std::string_view kKeywords[] = {"none", "null",   "nil",   "true", "false",
                                            "str",  "string", "bytes", "bool", "int"};
  const std::string_view word = value.of(text);
  if (schema::is_one_of(lower(word), kKeywords) || word == name.of(text)) return true;
  const auto end =
      std::ranges::find_if_not(word, [](char c) { return is_letter(c) || c == '_' || c == '.'; });
  if (end != word.end()) return end != word.begin() && (*end == '(' || *end == '[');
  const std::string_view rest = text.substr(value.last);
  return rest.starts_with(',') || rest.starts_with(')') ||
         (word.contains('.') && secrecy_of(word, Setting::kNo) != Secrecy::kNone);
}

// Whether the pair has its line to itself, as in YAML or a header.
bool fills_line(std::string_view text, Range name, Range value) {
  const size_t before = text.substr(0, name.first).find_last_not_of(" \t-");
  const size_t after = skip(text, " \t\r,", value.last);
  return (before == kNowhere || text[before] == '\n') &&
         (after == text.size() || text[after] == '\n');
}

// The name with the word before it, as in "API key" and "next token".
std::string_view with_word_before(std::string_view text, Range name) {
  if (name.first < 2 || text[name.first - 1] != ' ') return name.of(text);
  size_t first = name.first - 1;
  while (first > 0 && is_letter(text[first - 1])) --first;
  return Range{first, name.last}.of(text);
}

Secrecy secrecy_in_text(std::string_view text, Range name, Form form, const Value& value) {
  const std::string_view word = name.of(text);
  if (is_exempt(word)) return Secrecy::kNone;
  if (form == Form::kOption) {
    if (value.range.of(text).starts_with("--")) return Secrecy::kNone;
    const bool signs_url = !word.starts_with('-') &&
                           (word == "key" || word == "sig" || lower(word).ends_with("signature"));
    return signs_url ? Secrecy::kUnlessPlain : secrecy_of(word, Setting::kYes);
  }
  const Secrecy by_name = secrecy_of(word, Setting::kNo);
  if (word == "provided" &&
      with_word_before(text, name).size() > word.size() + 1) {  // "Incorrect API key provided: x"
    const Range before{name.first - with_word_before(text, name).size() + word.size(),
                       name.first - 1};
    return std::min(secrecy_of(with_word_before(text, before), Setting::kNo), Secrecy::kIfMixed);
  }
  // The quote closes the string that holds the name, as in "password=" + typed.
  if (value.is_quoted && value.range.of(text).starts_with(' ')) return Secrecy::kNone;
  if (by_name == Secrecy::kNone ||
      (!value.is_quoted && !value.has_scheme && is_code(text, name, value.range)))
    return Secrecy::kNone;
  const bool is_compound = word.find_first_of("_-") != kNowhere;
  const bool is_heading =
      word == "Secret" || word == "Secrets" || word == "Cookie" || word == "Credentials";
  const bool is_setting =
      form == Form::kTight || (form == Form::kSpaced && value.is_quoted) ||
      (form == Form::kColon && (value.has_scheme || (value.is_quoted && is_compound) ||
                                (fills_line(text, name, value.range) && !is_heading)));
  if (is_setting) return by_name;
  const Secrecy in_prose =
      is_compound ? by_name : secrecy_of(with_word_before(text, name), Setting::kNo);
  return std::min(in_prose, Secrecy::kIfMixed);
}

// What follows a word that says nothing by itself, in a well-known command or address.
Range secret_by_custom(std::string_view text, Range word) {
  const std::string_view name = word.of(text);
  const std::string_view rest = text.substr(word.last);
  if (name == "hooks" && rest.starts_with(".slack.com/services/"))
    return {text.find("services/", word.last) + 9, find_or_end(text, " \t\n\"',", word.last)};
  const bool is_user = name == "-u" || name == "--user";
  if (!rest.starts_with(' ') ||
      !(is_user || name == "login" || name == "Bearer" || name == "bearer"))
    return {};
  Range value = value_at(text, word.last + 1).range;
  if (is_user) value.first = std::min(find_or_end(text, ":", value.first) + 1, value.last);
  return is_secret(value.of(text), name == "login" ? Secrecy::kIfRandom : Secrecy::kIfMixed)
             ? value
             : Range{};
}

// The secret, if any, that the word is or introduces.
Range secret_at(std::string_view text, Range word) {
  text = text.substr(0, word.last + kLongestValue);
  const std::string_view name = word.of(text);
  if (text.substr(word.last).starts_with("://")) return url_credentials(text, word.last + 3);
  if (is_access_token(name)) return {word.first, find_or_end(text, " \t\n&;,\"'@/)]}", word.last)};
  if (name == "-----BEGIN") return private_key_after(text, word.last);
  if (const Range secret = secret_by_custom(text, word); !secret.empty()) return secret;
  const auto [form, first] = joint_after(text, word);
  if (form == Form::kNone) return {};
  const bool is_in_url = form == Form::kOption && !name.starts_with('-');
  const Value value = is_in_url ? value_at(text, first, " \t\r\n;\"'&") : value_at(text, first);
  if (value.range.empty() || is_placeholder(value.range.of(text))) return {};
  return is_secret(value.range.of(text), secrecy_in_text(text, word, form, value)) ? value.range
                                                                                   : Range{};
}

}  // namespace

std::string without_secrets(std::string_view text) {
  std::string out;
  size_t copied = 0;
  for (size_t first = 0; first < text.size();) {
    // In a string's repr, the letter of \n is no part of the next word.
    if (first > 0 && text[first - 1] == '\\' && std::string_view("nrt").contains(text[first]))
      ++first;
    size_t last = first;
    while (last < text.size() && is_name_character(text[last])) ++last;
    const Range secret = last > first ? secret_at(text, {first, last}) : Range{};
    if (!secret.empty()) {
      out.append(text.substr(copied, secret.first - copied)).append(kRedacted);
      copied = secret.last;
    }
    first = std::max({first + 1, last, secret.last});
  }
  return out.append(text.substr(copied));
}

bool PrivateKeyLines::is_in_key(std::string_view line) {
  line = trim(line);
  const bool is_body = has_begun_ && !line.empty() && std::ranges::all_of(line, [](char c) {
                         return is_letter(c) || is_digit(c) || c == '+' || c == '/' || c == '=';
                       });
  has_begun_ = is_body || (line.ends_with(kKeyTitleEnd) && line.contains("-----BEGIN"));
  return is_body;
}

}  // namespace stepwatch::recorder
