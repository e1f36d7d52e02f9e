#include "recorder/redact.h"

#include <algorithm>

#include "base/text.h"
#include "recorder/secrets/in_text.h"
#include "recorder/secrets/known.h"
#include "recorder/secrets/looks.h"

namespace stepwatch::recorder {
namespace {

void redact_under(Json& value, Secrecy secrecy, Setting setting);

// A list of strings may be a command line, or a name and its value.
void redact_list(Json& list, Secrecy secrecy, Setting setting) {
  Secrecy of_next = Secrecy::kNone;
  for (Json& item : list) {
    const std::string word = item.is_string() ? item.get<std::string>() : "";
    const bool is_name = word.find_first_of("= \n") == std::string::npos;
    if (of_next > secrecy && !word.starts_with("--")) {
      redact_under(item, of_next, Setting::kYes);
    } else {
      redact_under(item, secrecy, setting);
    }
    of_next = !is_name                   ? Secrecy::kNone
              : word.starts_with('-')    ? secrecy_of(word, Setting::kYes)
              : list.size() != 2         ? Secrecy::kNone
              : setting == Setting::kYes ? secrecy_of(word, Setting::kNo)
                                         : std::min(secrecy_of(word, setting), Secrecy::kIfMixed);
  }
}

void redact_object(Json& object, Secrecy secrecy, Setting setting) {
  // As in a Kubernetes environment: {"name": "HF_TOKEN", "value": ...}.
  const Secrecy of_value = secrecy_of(text_field(object, "name"), setting);
  Json::object_t redacted;
  for (auto& [key, item] : object.get_ref<Json::object_t&>()) {
    if (!is_exempt(key)) {
      redact_under(
          item,
          std::max({secrecy, secrecy_of(key, setting), key == "value" ? of_value : Secrecy::kNone}),
          setting);
    }
    redacted[redact_text(key)] = std::move(item);
  }
  object = std::move(redacted);
}

void redact_under(Json& value, Secrecy secrecy, Setting setting) {
  if (value.is_array()) return redact_list(value, secrecy, setting);
  if (value.is_object()) return redact_object(value, secrecy, setting);
  if (value.is_number() && secrecy == Secrecy::kAlways) value = kRedacted;
  if (!value.is_string()) return;
  const auto& text = value.get_ref<const std::string&>();
  if (!is_secret(text, secrecy)) {
    value = redact_text(text);
    return;
  }
  if (setting == Setting::kYes) remember_secret(text, secrecy);
  value = kRedacted;
}

void redact_twice_if_needed(Json& value, Setting setting) {
  remember_secrets_of_environment();
  const size_t known = count_known_secrets();
  redact_under(value, Secrecy::kNone, setting);
  // A secret may have stood somewhere with no name, before the place that named it.
  if (count_known_secrets() > known) redact_under(value, Secrecy::kNone, setting);
}

}  // namespace

std::string redact_text(std::string_view text) {
  std::string redacted = without_secrets(text);
  hide_known_secrets(redacted);
  return redacted;
}

std::vector<std::string> redact_command(const std::vector<std::string>& words) {
  Json command = words;
  // One word of a command is one value, even if it holds spaces.
  for (size_t i = 0; i < words.size(); ++i) {
    const auto [name, value] = cut_at(words[i], '=');
    if (name.find_first_of(" ?\n") != std::string::npos ||
        !is_secret(value, secrecy_of(name, Setting::kYes)))
      continue;
    remember_secret(value, secrecy_of(name, Setting::kYes));
    command[i] = fmt::format("{}={}", name, kRedacted);
  }
  redact_settings(command);
  return command;
}

void redact_settings(Json& settings) { redact_twice_if_needed(settings, Setting::kYes); }

void redact_data(Json& data) { redact_twice_if_needed(data, Setting::kNo); }

void redact_table(Json& table) {
  const auto has_list = [&](const char* name) {
    return table.contains(name) && table[name].is_array();
  };
  if (!has_list("columns") || !has_list("rows")) return redact_data(table);
  std::vector<std::optional<Secrecy>> columns;  // nothing for one that is exempt
  for (const Json& column : table["columns"]) {
    const std::string name = column.is_string() ? column.get<std::string>() : "";
    columns.push_back(is_exempt(name) ? std::nullopt
                                      : std::optional(secrecy_of(name, Setting::kNo)));
  }
  Json rows = std::exchange(table["rows"], Json());
  redact_data(table);
  for (Json& row : rows) {
    for (size_t i = 0; Json& cell : row) {
      const auto secrecy = i < columns.size() ? columns[i++] : Secrecy::kNone;
      if (secrecy) redact_under(cell, *secrecy, Setting::kNo);
    }
  }
  table["rows"] = std::move(rows);
}

}  // namespace stepwatch::recorder
