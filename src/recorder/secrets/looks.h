// What a value's looks say about whether it is a secret.
#pragma once

#include <string_view>

#include "recorder/secrets/names.h"

namespace stepwatch::recorder {

inline constexpr std::string_view kRedacted = "[redacted]";

inline bool is_digit(char c) { return c >= '0' && c <= '9'; }
inline bool is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

// Whether the value is a secret, given what its name says.
bool is_secret(std::string_view value, Secrecy secrecy);

// Whether the word has the form of a well-known service's access token.
bool is_access_token(std::string_view word);

// Whether it only stands for a secret, as `$HF_TOKEN`, `{key}`, `<your key>` and `***` do.
bool is_placeholder(std::string_view value);

}  // namespace stepwatch::recorder
