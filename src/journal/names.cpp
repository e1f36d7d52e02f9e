#include "journal/names.h"

#include <cassert>

#include "base/bytes.h"
#include "journal/format.h"

namespace stepwatch::journal {

NameList::NameList(uint32_t id, std::span<const std::string> names)
    : id(id), payload(bytes_of(NamesHead{id, static_cast<uint32_t>(names.size())})) {
  assert(names.size() <= kMaxNamesInList);
  for (const std::string& name : names) {
    assert(name.size() <= kMaxNameBytes);
    payload += bytes_of(static_cast<uint16_t>(name.size()));
    payload += name;
  }
  payload.resize(round_up_to_word(payload.size()));
}

std::optional<std::vector<std::string>> decode_names(std::string_view payload) {
  const auto head = take<NamesHead>(payload);
  if (!head || head->count > kMaxNamesInList) return std::nullopt;
  std::vector<std::string> names;
  for (uint32_t i = 0; i < head->count; ++i) {
    const auto size = take<uint16_t>(payload);
    if (!size || *size > payload.size()) return std::nullopt;
    names.emplace_back(payload.substr(0, *size));
    payload.remove_prefix(*size);
  }
  return names;
}

}  // namespace stepwatch::journal
