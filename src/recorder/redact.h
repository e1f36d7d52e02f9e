// Keeps secrets out of everything that is written.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace stepwatch::recorder {

inline constexpr std::string_view kRedacted = "[redacted]";

// Passwords in URLs, the values in `name=value` and `--name value` where the name is a secret's,
// and words that have the form of a well-known access token.
std::string redact_text(std::string_view text);

std::vector<std::string> redact_command(const std::vector<std::string>& words);

// Values under secret keys, and secrets within every string.
void redact(Json& value);

}  // namespace stepwatch::recorder
