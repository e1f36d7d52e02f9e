#include "model/facts.h"

#include <fmt/format.h>

#include <set>

#include "base/text.h"
#include "model/fields.h"
#include "schema/events.h"
#include "schema/facts.h"

namespace stepwatch::model {
namespace {

void add_from_headers(const RunView& run, Json& facts) {
  const journal::Header& lead = run.processes[run.latest().ranks.front()].header;
  facts["stepwatch_version"] = lead.version;
  if (!lead.max_duration.empty()) facts["max_duration"] = lead.max_duration;
  if (const auto job = lead.environment.find("SLURM_JOB_ID"); job != lead.environment.end())
    facts["slurm_job_id"] = job->second;
  std::vector<std::string> words;
  std::ranges::transform(lead.command, std::back_inserter(words), shell_word);
  if (!words.empty()) facts["command"] = fmt::format("{}", fmt::join(words, " "));
  std::set<std::string> hosts;
  for (const size_t index : run.latest().ranks)
    hosts.insert(run.processes[index].header.machine.host);
  hosts.erase("");
  if (!hosts.empty()) facts["hosts"] = hosts;
}

// LLM Foundry hands its facts to any MosaicMLLogger as metadata, so the relay gets them too.
void add_from_llm_foundry(const Json& metadata, Json& facts) {
  for (const std::string_view column : schema::kFactColumns) {
    const std::string name(cut_at(column, ' ').first);
    const auto value = metadata.find("llmfoundry/" + name);
    if (value != metadata.end() && facts.value(name, Json()).empty()) facts[name] = *value;
  }
}

}  // namespace

Json facts_of(store::Store& store, const RunView& run) {
  Json facts = merged_fields(store, run, journal::DocumentKind::kFacts);
  add_from_headers(run, facts);
  add_from_llm_foundry(merged_fields(store, run, journal::DocumentKind::kMetadata), facts);
  for (auto process = run.processes.rbegin(); process != run.processes.rend(); ++process) {
    if (process->role != Process::Role::kAgent || facts.contains("gpu_model")) continue;
    for (const store::Event& event : store.events(process->id, schema::event::kGpu)) {
      const Json model = parse_json(event.data).value("model", Json());
      if (model.is_string() && !model.get<std::string>().empty()) facts["gpu_model"] = model;
    }
  }
  return facts;
}

}  // namespace stepwatch::model
