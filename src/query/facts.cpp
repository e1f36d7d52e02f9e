#include "query/facts.h"

#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "query/fields.h"

namespace stepwatch::query {
namespace {

void add_from_headers(const RunView& run, Json& facts) {
  const journal::Header& lead = run.members[run.latest().ranks.front()].header;
  facts["stepwatch_version"] = lead.version;
  if (!lead.max_duration.empty()) facts["max_duration"] = lead.max_duration;
  std::vector<std::string> words;
  std::ranges::transform(lead.command, std::back_inserter(words), shell_word);
  if (!words.empty()) facts["command"] = fmt::format("{}", fmt::join(words, " "));
  std::set<std::string> hosts;
  for (const size_t index : run.latest().ranks)
    hosts.insert(run.members[index].header.machine.host);
  hosts.erase("");
  if (!hosts.empty()) facts["hosts"] = hosts;
}

}  // namespace

std::span<const std::string_view> fact_columns() {
  static constexpr std::string_view kColumns[] = {"framework TEXT",
                                                  "precision TEXT",
                                                  "parameters INTEGER",
                                                  "optimizers TEXT",
                                                  "optimizer_settings TEXT",
                                                  "algorithms TEXT",
                                                  "loggers TEXT",
                                                  "eval_loaders TEXT",
                                                  "autoresume INTEGER",
                                                  "save_interval TEXT",
                                                  "max_duration TEXT",
                                                  "data_location TEXT",
                                                  "checkpoint_location TEXT",
                                                  "load_location TEXT",
                                                  "parallelism TEXT",
                                                  "sharding_strategy TEXT",
                                                  "state_dict_type TEXT",
                                                  "activation_checkpointing INTEGER",
                                                  "forward_prefetch INTEGER",
                                                  "backward_prefetch TEXT",
                                                  "cpu_offload INTEGER",
                                                  "mixed_precision TEXT",
                                                  "device_mesh TEXT",
                                                  "modules TEXT",
                                                  "python_version TEXT",
                                                  "framework_version TEXT",
                                                  "torch_version TEXT",
                                                  "cuda_version TEXT",
                                                  "nccl_version TEXT",
                                                  "stepwatch_version TEXT",
                                                  "git_commit TEXT",
                                                  "command TEXT",
                                                  "hosts TEXT",
                                                  "gpu_model TEXT"};
  return kColumns;
}

Json facts_of(store::Store& store, const RunView& run) {
  Json facts = merged_fields(store, run, journal::DocumentKind::kFacts);
  add_from_headers(run, facts);
  for (auto member = run.members.rbegin(); member != run.members.rend(); ++member) {
    if (member->role != Member::Role::kAgent || facts.contains("gpu_model")) continue;
    for (const store::Event& event : store.events(member->id, "gpu")) {
      const Json model = parse_json(event.data).value("model", Json());
      if (model.is_string() && !model.get<std::string>().empty()) facts["gpu_model"] = model;
    }
  }
  return facts;
}

}  // namespace stepwatch::query
