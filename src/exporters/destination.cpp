#include "exporters/destination.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/text.h"

namespace stepwatch::exporters {

std::string digest_of(std::string_view text) {
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

std::string defined(const Json& memory, const std::string& key, const char* field) {
  const Json* value = &memory;
  for (const std::string& name : {std::string("definitions"), key, std::string(field)}) {
    if (!value->contains(name)) return {};
    value = &(*value)[name];
  }
  return value->is_string() ? value->get<std::string>() : "";
}

std::optional<double> new_goodput(const Spec& spec, const RunStatus* status, Json& memory) {
  if (status == nullptr || matches_any(spec.ignore, "goodput")) return std::nullopt;
  const Json& percent = status->diagnosis["goodput"]["percent"];
  return std::exchange(memory["goodput"], percent) == percent ? std::nullopt : number_in(percent);
}

}  // namespace stepwatch::exporters
