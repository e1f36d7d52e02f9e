#include "recorder/secrets/names.h"

#include <algorithm>
#include <atomic>
#include <initializer_list>

#include "base/text.h"
#include "schema/words.h"

namespace stepwatch::recorder {
namespace {

using schema::is_one_of;

struct UsersNames {
  std::vector<std::string> secret;
  std::vector<std::string> plain;

  bool operator==(const UsersNames&) const = default;
};

// Threads read it without a lock, which a fork could leave held. So no old value is ever freed.
std::atomic<const UsersNames*> users_names{nullptr};

std::vector<std::string> globs_in(std::string_view variable) {
  const std::string list = lower(environment(variable).value_or(""));
  const auto globs = split(list, ",; ");
  return {globs.begin(), globs.end()};
}

bool is_listed(std::vector<std::string> UsersNames::* list, std::string_view name) {
  if (users_names == nullptr) read_users_names();
  const std::vector<std::string>& globs = users_names.load()->*list;
  if (globs.empty()) return false;
  // The flag --db-login is the setting db_login.
  std::string bare = lower(name.substr(std::min(name.find_first_not_of('-'), name.size())));
  if (matches_any(globs, bare)) return true;
  std::ranges::replace(bare, '-', '_');
  return matches_any(globs, bare);
}

constexpr std::string_view kServices[] = {
    "anthropic",  "aws",       "azure",    "claude",  "clearml", "cohere", "comet",
    "databricks", "datadog",   "deepseek", "discord", "gcp",     "gemini", "gh",
    "github",     "gitlab",    "google",   "groq",    "hf",      "hub",    "huggingface",
    "kaggle",     "mistral",   "mlflow",   "neptune", "ngc",     "openai", "openrouter",
    "slack",      "stepwatch", "together", "vault",   "wandb"};
constexpr std::string_view kPurposes[] = {
    "access",   "account",    "admin",   "api",     "app",   "auth",         "bearer",  "bot",
    "client",   "encryption", "license", "master",  "oauth", "private",      "refresh", "secret",
    "security", "service",    "session", "signing", "ssh",   "subscription", "tracking"};
constexpr std::string_view kOfAVocabulary[] = {
    "bos",  "eos",   "eod",   "eot",    "pad",     "unk",    "sep",     "cls",        "class",
    "mask", "image", "video", "audio",  "special", "start",  "end",     "stop",       "per",
    "next", "first", "last",  "prefix", "suffix",  "middle", "padding", "placeholder"};
constexpr std::string_view kOfData[] = {"cache",  "sort", "public", "primary", "partition",
                                        "object", "s3",   "metric", "rng",     "idempotency"};

bool is_password_word(std::string_view word) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"password", "passwords", "passwd", "passphrase",
                                              "apikey", "accesskey", "secretkey", "privatekey"},
      [&](std::string_view ending) { return word.ends_with(ending); });
}

// As in `api_key_prod`, but not in `api_key_file`, which only says where the secret is.
bool has_secret_within(const std::vector<std::string>& words) {
  constexpr std::string_view kAboutIt[] = {"file", "path", "dir",  "name", "env",
                                           "var",  "id",   "type", "url",  "arn"};
  if (is_one_of(words.back(), kAboutIt)) return false;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    const bool opens =
        i > 0 && (is_one_of(words[i - 1], kServices) || is_one_of(words[i - 1], kPurposes));
    if (is_password_word(words[i]) || words[i] == "secret" ||
        (opens && (words[i] == "key" || words[i] == "token")))
      return true;
  }
  return false;
}

// "awsSecretKey", "AWS_SECRET_KEY" and "--aws-secret-key" are the same words.
std::vector<std::string> telling_words_of(std::string_view name) {
  std::string spaced;
  char previous = ' ';
  for (const char c : name) {
    if (c >= 'A' && c <= 'Z' && previous >= 'a' && previous <= 'z') spaced += ' ';
    const bool is_alphanumeric = (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
    spaced += is_alphanumeric ? c : ' ';
    previous = c;
  }
  spaced = lower(spaced);
  std::vector<std::string_view> words = split(spaced, " ");
  // "api_key_2" and "token_value" are as secret as what they extend.
  constexpr std::string_view kExtending[] = {"value", "str", "b64", "base64", "base"};
  while (words.size() > 1 &&
         (parse_number<int>(words.back()) || is_one_of(words.back(), kExtending)))
    words.pop_back();
  return {words.begin(), words.end()};
}

}  // namespace

Secrecy secrecy_of(std::string_view name, Setting setting) {
  using enum Secrecy;
  if (is_exempt(name)) return kNone;
  if (is_listed(&UsersNames::secret, name)) return kAlways;
  const std::vector<std::string> words = telling_words_of(name);
  if (words.empty()) return kNone;
  const std::string& last = words.back();
  const std::string_view before = words.size() > 1 ? words[words.size() - 2] : std::string_view();
  const bool opens_something = is_one_of(before, kServices) || is_one_of(before, kPurposes);

  if (is_password_word(last) || last == "authorization") return kAlways;
  if (last.ends_with("secret") || last.ends_with("secrets") || last.ends_with("credential") ||
      last.ends_with("credentials") || last == "cookie")
    return kAlways;
  constexpr std::string_view kInPlural[] = {"api", "access", "auth", "secret", "private", "ssh"};
  if (last == "keys" || last == "tokens") {
    if (is_one_of(before, kInPlural)) return last == "keys" ? kAlways : kUnlessPlain;
    return last == "keys" ? kIfRandom : kNone;
  }
  if (last == "key") {
    if (opens_something) return kAlways;
    if (is_one_of(before, kOfData)) return kNone;
    const bool is_variable = words.size() > 1 && name.contains("KEY");
    return is_variable ? kIfMixed : kIfRandom;
  }
  if (last.ends_with("token")) {
    if (is_one_of(before, kOfAVocabulary)) return kIfRandom;
    const std::string_view joined = std::string_view(last).substr(0, last.size() - 5);
    const bool is_bare = words.size() == 1 && joined.empty();
    const bool is_credential =
        opens_something || is_one_of(joined, kPurposes) || (is_bare && setting == Setting::kYes);
    return is_credential ? kUnlessPlain : kIfMixed;
  }
  if (last == "pwd") return words.size() > 1 ? kAlways : kUnlessPlain;
  constexpr std::string_view kWithAPass[] = {"db", "user", "smtp", "admin", "redis", "mail"};
  if (last == "pass") return is_one_of(before, kWithAPass) ? kUnlessPlain : kIfMixed;
  if (last == "auth" || last == "jwt" || (last == "pat" && opens_something)) return kUnlessPlain;
  return has_secret_within(words) ? kIfMixed : kNone;
}

bool is_exempt(std::string_view name) { return is_listed(&UsersNames::plain, name); }

void read_users_names() {
  UsersNames names{globs_in("STEPWATCH_SECRET_NAMES"), globs_in("STEPWATCH_PLAIN_NAMES")};
  if (const UsersNames* old = users_names; old == nullptr || *old != names)
    users_names = new UsersNames(std::move(names));
}

}  // namespace stepwatch::recorder
