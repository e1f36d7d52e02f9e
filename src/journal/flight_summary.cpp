#include "journal/flight_summary.h"

#include "base/text.h"

namespace stepwatch::journal {
namespace {

constexpr size_t kMaxUnfinishedKept = 500;

bool is_unfinished(const Json& entry) {
  // Gloo's entries never leave the state "scheduled"; they are retired. NCCL's are also retired
  // when they time out.
  const bool is_gloo = entry.value("profiling_name", "").starts_with("gloo");
  return is_gloo ? !entry.value("retired", false) : entry.value("state", "") != "completed";
}

}  // namespace

Json summarize_flight_dump(const Json& dump) {
  Json summary{
      {"groups", Json::object()}, {"unfinished", Json::array()}, {"last_finished", Json::object()}};
  const Json configs = dump.value("pg_config", Json::object());
  for (const Json& entry : dump.value("entries", Json::array())) {
    const std::string group = entry.at("process_group").at(0);
    const std::string operation = entry.value("profiling_name", "");
    const bool point_to_point = entry.value("is_p2p", false);
    const int64_t sequence =
        entry.contains("collective_seq_id") ? entry["collective_seq_id"] : entry.at("seq_id");
    if (!is_unfinished(entry)) {
      if (!point_to_point) summary["last_finished"][group] = sequence;
      continue;
    }
    if (summary["unfinished"].size() >= kMaxUnfinishedKept) continue;
    // Transfers are named like "nccl:send 0->3".
    summary["unfinished"].push_back(
        {{"group", group},
         {"sequence", sequence},
         {"operation", operation},
         {"point_to_point", point_to_point},
         {"peer", point_to_point ? last_number_in(operation) : std::nullopt}});
    if (summary["groups"].contains(group)) continue;
    Json ranks = configs.value(group, Json::object()).value("ranks", Json::array());
    if (ranks.is_string()) ranks = parse_json(ranks.get<std::string>());
    const Json& names = entry["process_group"];
    summary["groups"][group] = {
        {"description", names.size() > 1 ? names[1].get<std::string>() : ""},
        {"ranks", ranks.get<std::vector<int>>()}};
  }
  return summary;
}

}  // namespace stepwatch::journal
