#include "query/fields.h"

#include <set>

#include "base/clock.h"
#include "base/text.h"
#include "query/progress.h"
#include "query/series.h"

namespace stepwatch::query {
namespace {

// Keeps, for each key, the value that takes precedence.
class Merger {
 public:
  void offer(const Member& source, int64_t unix_ns, const std::string& key, std::string json) {
    const Precedence precedence{source.attempt, -source.rank, unix_ns};
    const auto [entry, added] = best_.try_emplace(key, precedence, "");
    if (precedence >= entry->second.first) entry->second = {precedence, std::move(json)};
  }

  Json result() const {
    Json object = Json::object();
    for (const auto& [key, best] : best_) object[key] = parse_json(best.second);
    return object;
  }

 private:
  using Precedence = std::tuple<int, int, int64_t>;
  std::map<std::string, std::pair<Precedence, std::string>> best_;
};

Json lifecycle_of(store::Store& store, const RunView& run) {
  Json implied = Json::object();
  const Member& lead = run.members[run.latest().ranks.front()];
  if (lead.state.first_step != journal::kAbsent && lead.header.writer == journal::kRankWriter) {
    implied["train_started_time"] = to_seconds(lead.state.first_step_unix_ns);
    if (run.latest().status == Status::kFinished) {
      implied["train_finished_time"] = to_seconds(lead.end_unix_ns());
    }
  }
  Merger reported;
  for (const Member& member : run.members) {
    for (const std::string name : {"model_initialized", "train_started", "train_finished",
                                   "checkpoint_resumed", "checkpoint_uploaded"}) {
      const auto events = store.events(member.id, name);
      if (events.empty()) continue;
      const store::Event& event = events.back();
      reported.offer(member, event.unix_ns, name + "_time", to_text(to_seconds(event.unix_ns)));
      if (const Json data = parse_json(event.data); data.contains("path")) {
        reported.offer(member, event.unix_ns, name + "_path", to_text(data["path"]));
      }
    }
  }
  implied.update(reported.result());
  return implied;
}

}  // namespace

Json merged_fields(store::Store& store, const RunView& run, journal::DocumentKind kind) {
  Merger merger;
  for (const Member& member : run.members) {
    for (store::Field& field : store.fields(member.id, kind)) {
      merger.offer(member, field.unix_ns, field.key, std::move(field.json));
    }
  }
  return merger.result();
}

Json metadata_of(store::Store& store, const RunView& run) {
  Json metadata = lifecycle_of(store, run);
  const ProgressReport report = progress_of(store, run);
  if (report.progress) metadata["training_progress"] = *report.progress;
  if (report.sub_progress) metadata["training_sub_progress"] = *report.sub_progress;
  if (report.seconds_remaining) metadata["time_remaining_seconds"] = *report.seconds_remaining;
  const auto& ignore_keys = run.members[run.latest().ranks.front()].header.ignore_keys;
  std::erase_if(metadata.get_ref<Json::object_t&>(),
                [&](const auto& field) { return matches_any(ignore_keys, field.first); });
  metadata.update(merged_fields(store, run, journal::DocumentKind::kMetadata));
  return metadata;
}

Json summary_of(store::Store& store, const RunView& run) {
  Json summary = Json::object();
  for (const std::string& key : store.keys(run.id)) {
    if (!is_logged_by_job(key)) continue;
    const Summary of_key = SeriesReader(store, run, key).summarize();
    if (of_key.count > 0) summary[key] = json_number(of_key.last);
  }
  return summary;
}

Json tags_of(const RunView& run) {
  std::vector<std::string> tags;
  std::set<std::string_view> seen;
  for (const Member& member : run.members) {
    for (const std::string& tag : member.header.tags) {
      if (seen.insert(tag).second) tags.push_back(tag);
    }
  }
  return tags;
}

}  // namespace stepwatch::query
