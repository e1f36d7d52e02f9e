// Keeps secrets out of everything that is written. docs/recording.md has the rules.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace stepwatch::recorder {

std::string redact_text(std::string_view text);

// These two also remember the secrets that they find, which are then hidden in all later text.
std::vector<std::string> redact_command(const std::vector<std::string>& words);
void redact_settings(Json& settings);

// An event's data, in which `token` is a piece of text.
void redact_data(Json& data);

// A table's cells are judged by their columns' names.
void redact_table(Json& table);

}  // namespace stepwatch::recorder
