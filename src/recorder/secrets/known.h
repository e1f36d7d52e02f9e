// The secrets that this process is known to hold. They are hidden wherever they turn up, also with
// no name beside them, as in "401: key 8f3a... was refused".
#pragma once

#include <string>
#include <string_view>

#include "recorder/secrets/names.h"

namespace stepwatch::recorder {

// Ignores a value that could as well be a word, such as the password "postgres", and all but the
// first 256.
void remember_secret(std::string_view value, Secrecy secrecy);

// Remembers the values of variables with a secret's name. It is quick if none has changed. Like
// getenv, it is for the program's own threads, which may change the environment.
void remember_secrets_of_environment();

size_t count_known_secrets();

void hide_known_secrets(std::string& text);

}  // namespace stepwatch::recorder
