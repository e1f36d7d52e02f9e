// What a name says about the value that goes with it.
#pragma once

#include <string_view>

namespace stepwatch::recorder {

// In rising order of suspicion.
enum class Secrecy {
  kNone,
  kIfRandom,     // `cache_key`: most keys open nothing
  kIfMixed,      // `class_token`: most tokens are a vocabulary's
  kUnlessPlain,  // `hf_token`, though not if it is a count or a path
  kAlways,       // `password`
};

// Where a name stands. As a setting `token` is a credential, and in a table it is a piece of text.
enum class Setting { kNo, kYes };

Secrecy secrecy_of(std::string_view name, Setting setting);

// Whether STEPWATCH_PLAIN_NAMES lists the name.
bool is_exempt(std::string_view name);

// Reads STEPWATCH_SECRET_NAMES and STEPWATCH_PLAIN_NAMES again.
void read_users_names();

}  // namespace stepwatch::recorder
