#include "query/record_loader.h"

#include <algorithm>
#include <cmath>

#include "analysis/divergence.h"
#include "analysis/hardware.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "query/series.h"

namespace stepwatch::query {
namespace {

analysis::Samples thinned_samples(const Series& series) {
  constexpr size_t kMaxSamples = 2000;
  analysis::Samples samples;
  const size_t count = std::min(series.size(), kMaxSamples);
  for (size_t i = 0; i < count; ++i) {
    const size_t at = count == 1 ? 0 : i * (series.size() - 1) / (count - 1);
    samples.steps.push_back(series.steps[at]);
    samples.values.push_back(series.values[at]);
  }
  return samples;
}

std::vector<analysis::RankHardware> load_hardware(store::Store& store, const RunView& run) {
  std::map<int, analysis::RankHardware> by_rank;
  for (const Member& member : run.members) {
    if (member.role == Member::Role::kRank)
      by_rank[member.rank].rank = {member.rank, "", member.header.machine.host};
  }
  std::map<std::string, std::vector<int>> ranks_by_host;
  for (const auto& [number, rank] : by_rank) ranks_by_host[rank.rank.host].push_back(number);
  for (const std::string key : analysis::kHardwareSeries) {
    SeriesReader reader(store, run, "system/" + key);
    while (auto series = reader.next()) {
      // After a restart a rank may be on another GPU, whose counters do not continue the first
      // one's.
      if (key.starts_with("gpu_ecc")) {
        double shift = 0;
        for (size_t i = 1; i < series->size(); ++i) {
          if (series->sources[i] != series->sources[i - 1])
            shift = series->values[i - 1] - series->values[i];
          series->values[i] += shift;
        }
      }
      if (!series->rank) {
        for (const int rank : ranks_by_host[series->host])
          by_rank[rank].series[key] = thinned_samples(*series);
      } else if (by_rank.contains(*series->rank)) {
        by_rank[*series->rank].series[key] = thinned_samples(*series);
      }
    }
  }
  for (const Member& agent : run.members) {
    if (agent.role != Member::Role::kAgent) continue;
    for (const store::Event& event : store.events(agent.id, "xid")) {
      const Json code = parse_json(event.data).value("code", Json());
      if (!by_rank.contains(event.about) || !code.is_number_integer()) continue;
      by_rank[event.about].rank.host = agent.header.machine.host;
      by_rank[event.about].xids.emplace_back(
          event.step == journal::kAbsent ? std::nullopt : std::optional(event.step), code);
    }
  }
  std::vector<analysis::RankHardware> hardware;
  for (auto& [number, rank] : by_rank) hardware.push_back(std::move(rank));
  return hardware;
}

// The key that names the training loss and least else: "loss", "train/loss", "loss/train/total".
std::optional<std::string> choose_loss_key(const std::vector<std::string>& keys) {
  constexpr std::string_view kOther[] = {"val",  "test", "scale",   "weight",
                                         "coef", "aux",  "system/", "phase/"};
  constexpr std::string_view kNeutral[] = {"loss", "train", "training", "total",
                                           "lm",   "step",  "batch",    "metrics"};
  std::optional<std::tuple<ptrdiff_t, size_t, std::string>> best;
  for (const std::string& key : keys) {
    const std::string name = lower(key);
    const auto holds = [&](std::string_view part) { return name.find(part) != std::string::npos; };
    if (!holds("loss") || std::ranges::any_of(kOther, holds)) continue;
    const auto others = std::ranges::count_if(
        split(name, "/_-. "), [&](auto word) { return std::ranges::count(kNeutral, word) == 0; });
    if (std::tuple candidate(others, key.size(), key); !best || candidate < *best)
      best = std::move(candidate);
  }
  return best ? std::optional(std::get<std::string>(*best)) : std::nullopt;
}

std::optional<analysis::LossCurve> load_loss(store::Store& store, const RunView& run) {
  const auto key = choose_loss_key(store.keys(run.id));
  if (!key) return std::nullopt;
  analysis::LossCurve loss{.key = *key, .ranks = 0};
  SeriesReader reader(store, run, *key, {.with_times = false});
  for (; const auto series = reader.next(); ++loss.ranks) {
    if (const auto at = analysis::find_break(series->values))
      loss.broken_from[series->rank.value_or(0)] = series->steps[*at];
  }
  if (auto lowest = SeriesReader(store, run, *key).next()) {
    std::ranges::transform(lowest->unix_ns, std::back_inserter(loss.seconds), to_seconds);
    loss.steps = std::move(lowest->steps);
    loss.values = std::move(lowest->values);
  }
  return loss;
}

void add_flight_dump(const Json& data, int rank, analysis::FlightRecords& records) {
  analysis::FlightDump dump;
  data.at("last_finished").get_to(dump.last_finished);
  for (const Json& entry : data.at("unfinished")) {
    dump.unfinished.push_back({entry.at("group"), entry.at("sequence"), entry.at("operation"),
                               entry.at("peer").get<std::optional<int>>(),
                               entry.at("point_to_point")});
  }
  for (const auto& [name, group] : data.at("groups").items()) {
    if (!records.groups.contains(name))
      records.groups[name] = {group.at("description"), group.at("ranks")};
  }
  records.dumps[rank] = std::move(dump);
}

analysis::FlightRecords load_flight_records(store::Store& store, const RunView& run) {
  analysis::FlightRecords records;
  for (const size_t index : run.latest().ranks) {
    const Member& member = run.members[index];
    for (const store::Event& event : store.events(member.id, "flight_recorder")) {
      // A rank that has moved since its dump was only slow.
      if (event.unix_ns < member.state.last_move_unix_ns) continue;
      try {
        add_flight_dump(parse_json(event.data), member.rank, records);
      } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch)
        // A job's own event of the same name.
      }
    }
  }
  return records;
}

}  // namespace

analysis::RunRecord load_record(store::Store& store, const RunView& run) {
  analysis::RunRecord record{{},
                             load_attempts(store, run),
                             load_hardware(store, run),
                             load_loss(store, run),
                             load_flight_records(store, run)};
  // A host runs ahead of its GPU, so only its dump may show that it waits in a collective.
  for (analysis::RankState& rank : record.attempts.back().ranks) {
    const auto dump = record.flight.dumps.find(rank.rank.number);
    if (dump != record.flight.dumps.end()) rank.waiting |= !dump->second.unfinished.empty();
  }
  return record;
}

}  // namespace stepwatch::query
