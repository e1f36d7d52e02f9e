#include "api/run_list.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "api/answer_json.h"
#include "api/run_search.h"
#include "base/clock.h"
#include "diagnosis/report.h"
#include "model/cache.h"
#include "model/config_values.h"
#include "model/fields.h"
#include "model/labels.h"
#include "model/progress.h"
#include "model/rollup.h"
#include "schema/findings.h"

namespace stepwatch::api {
namespace {

constexpr const char* kTopic = "run list";
constexpr size_t kMaxRows = 500;
constexpr size_t kMaxColumns = 20;
constexpr size_t kMaxChoices = 300;
// Runs that are not diagnosed by then come without a verdict, and get one in a later call.
constexpr int64_t kJudgingNs = kNanosPerSecond;

Json brief_config(const Json& config) {
  constexpr size_t kLongest = 200;
  Json brief = Json::object();
  for (const auto& [key, value] : leaves_of(config)) {
    if (value->is_string() || value->is_structured()) {
      brief[key] =
          (value->is_string() ? value->get<std::string>() : to_text(*value)).substr(0, kLongest);
    } else {
      brief[key] = *value;
    }
  }
  return brief;
}

bool lower_is_better(const std::string& key, const Json& definitions) {
  const Json goal = definitions.value(key, Json::object()).value("best", Json());
  if (goal.is_string()) return goal == "min";
  return schema::lower_is_better(key);
}

// Nothing if the outline has no such column.
std::optional<Json> outline_value(const RunOutline& run, std::string_view column) {
  if (column == "started_at") return run.started_at;
  if (column == "project") return run.project;
  if (column == "name") return run.name;
  if (column == "status") return name_of(run.status);
  if (column == "duration") return run.duration;
  if (column == "world_size") return run.world_size;
  if (column == "attempts") return run.attempts;
  if (column == "step") return Json(run.step);
  if (column == "fraction_done") return Json(run.fraction_done);
  if (column == "seconds_remaining") return Json(run.seconds_remaining);
  if (column == "tags") return run.tags;
  if (column == "group") return Json(run.group);
  return std::nullopt;
}

// For sorting, NaN counts as missing. The infinities, which JSON holds as text, count as numbers.
// So does text that spells one.
Json sortable(const Json& value) {
  if (Json number = model::config_number(value); number.is_number()) return number;
  if (!value.is_string() || !number_in(value)) return value;
  return value == "NaN" ? Json() : Json(*number_in(value));
}

std::vector<std::string> first_of(const std::set<std::string>& names) {
  return std::vector(names.begin(), std::next(names.begin(), std::min(names.size(), kMaxChoices)));
}

bool passes_menus(const RunOutline& run, const Parameters& parameters) {
  const auto tag = parameters.text("tag");
  return parameters.text("project").value_or(run.project) == run.project &&
         parameters.text("status").value_or(std::string(name_of(run.status))) ==
             name_of(run.status) &&
         (!tag || std::ranges::count(run.tags, *tag) > 0);
}

// Keys that differ only in a number or in their last part, such as a norm for each layer, come
// after those that stand alone. Otherwise the keys of most runs come first.
std::vector<std::string> most_useful(const std::map<std::string, size_t>& runs_by_key,
                                     size_t& left_out) {
  constexpr size_t kMostKeys = 60;
  constexpr size_t kSmallFamily = 12;
  const auto family_of = [](const std::string& key) {
    return key.substr(0, key.find_first_of("/0123456789"));
  };
  std::map<std::string, size_t> families;
  for (const std::string& key : runs_by_key | std::views::keys) ++families[family_of(key)];
  std::vector<std::tuple<size_t, size_t, std::string>> ranked;
  for (const auto& [key, runs] : runs_by_key)
    ranked.emplace_back(std::max(families[family_of(key)], kSmallFamily), SIZE_MAX - runs, key);
  std::ranges::sort(ranked);
  std::vector<std::string> keys;
  for (auto& one : ranked | std::views::take(kMostKeys)) keys.push_back(std::get<2>(one));
  left_out += ranked.size() - keys.size();
  return keys;
}

}  // namespace

// A run that is relayed may be running with all its journals closed.
bool RunList::is_final(const CachedRun& cached) {
  return cached.entry.closed_version != 0 && cached.outline &&
         cached.outline->status != schema::Status::kRunning;
}

const model::RunView& RunList::view_of(store::Store& store, CachedRun& cached) {
  if (!cached.view) cached.view = model::load_run(store, cached.entry);
  return *cached.view;
}

void RunList::describe(store::Store& store, CachedRun& cached) {
  const model::RunView& run = view_of(store, cached);
  const model::ProgressReport progress = model::progress_of(store, run);
  const int64_t end = run.end_unix_ns().value_or(run.read_at_unix_ns);
  const model::Labels labels = model::labels_of(store, run);
  cached.outline = {.project = run.project,
                    .name = run.name,
                    .status = run.latest().status,
                    .started_at = to_seconds(run.start_unix_ns()),
                    .duration = std::max(to_seconds(end) - to_seconds(run.start_unix_ns()), 0.0),
                    .world_size = run.latest().world_size,
                    .attempts = run.attempts.size(),
                    .step = model::latest_step(store, run),
                    .fraction_done = progress.fraction,
                    .seconds_remaining = progress.seconds_remaining,
                    .tags = labels.tags,
                    .group = labels.group};
  cached.config = brief_config(model::merged_fields(store, run, journal::DocumentKind::kConfig));
  for (const model::Process& process : run.processes)
    cached.hosts.insert(process.header.machine.host);
  if (!is_final(cached)) return;
  model::cache_put_if_closed(store, run, kTopic,
                             Json::array({encode(*cached.outline), cached.config, cached.hosts}));
  cached.view.reset();
}

void RunList::refresh(store::Store& store) {
  std::map<std::string, CachedRun> current;
  for (const store::RunEntry& entry : store.runs()) {
    auto known = runs_.extract(entry.folder);
    CachedRun& cached =
        known ? current.insert(current.end(), std::move(known))->second : current[entry.folder];
    const bool is_unchanged =
        cached.entry.id == entry.id && cached.entry.closed_version == entry.closed_version;
    cached.view.reset();
    if (is_unchanged && is_final(cached)) continue;
    const std::string_view status = cached.outline ? name_of(cached.outline->status) : "";
    if (!is_unchanged) cached = {};
    cached.entry = entry;
    cached.values.clear();
    if (Json stored = model::cache_get_if_closed(store, entry, kTopic); stored.is_null()) {
      describe(store, cached);
    } else {
      cached.outline = decode<RunOutline>(stored[0]);
      cached.config = std::move(stored[1]);
      cached.hosts = stored[2].get<std::set<std::string>>();
    }
    if (status != name_of(cached.outline->status)) cached.verdict_expires_ns = 0;
    cached.search_text = lower(fmt::format("{}/{} {} {}", entry.project, entry.name,
                                           fmt::join(cached.outline->tags, " "),
                                           cached.outline->group.value_or("")));
  }
  runs_ = std::move(current);
}

void RunList::judge(store::Store& store, CachedRun& cached, int64_t deadline_ns) {
  const int64_t start = monotonic_ns();
  if (start < cached.verdict_expires_ns || start > deadline_ns) return;
  if (!diagnosis::prepare_diagnosis(store, view_of(store, cached), deadline_ns)) return;
  const diagnosis::Report report = diagnosis::diagnose(store, view_of(store, cached));
  cached.verdict = {.verdict = report.verdict,
                    .goodput = report.goodput.percent,
                    .compared_ranks = report.compared_ranks,
                    .findings = report.findings.size(),
                    .hidden_findings = report.hidden_findings.value_or(0)};
  const auto hang = std::ranges::find_if(report.findings, [&](const diagnosis::Finding& finding) {
    return finding.kind == schema::kind::kHang && !finding.is_over &&
           report.status == schema::Status::kRunning;
  });
  cached.verdict->is_hanging = hang != report.findings.end();
  if (!report.findings.empty()) {
    const diagnosis::Finding& top = cached.verdict->is_hanging ? *hang : report.findings[0];
    cached.verdict->kind = top.kind;
    cached.verdict->summary = top.summary;
  } else if (report.verdict == schema::verdict::kInconclusive && !report.notes.empty()) {
    cached.verdict->summary = report.notes[0];
  }
  // A live run's verdicts take a twentieth of a core at most.
  const int64_t now = monotonic_ns();
  cached.verdict_expires_ns = is_final(cached) ? INT64_MAX : now + 20 * (now - start);
}

Json RunList::value_of(store::Store& store, CachedRun& cached, const std::string& column,
                       int64_t deadline_ns) {
  const size_t colon = column.find(':');
  if (column == "goodput") {
    judge(store, cached, deadline_ns);
    return cached.verdict ? Json(cached.verdict->goodput) : Json();
  }
  if (auto value = outline_value(*cached.outline, column)) return std::move(*value);
  const std::string kind = column.substr(0, colon);
  const std::string key = column.substr(colon + 1);
  if (kind == "config") return cached.config.value(key, Json());
  if (kind != "last" && kind != "best" && kind != "min" && kind != "max")
    fail("there is no column '{}'", column);
  if (const auto known = cached.values.find(column); known != cached.values.end())
    return known->second;
  if (cached.values.size() > 4 * kMaxColumns) cached.values.clear();
  if (!store.has_key(cached.entry.id, key)) return cached.values[column];
  const model::RunView& run = view_of(store, cached);
  const model::Summary summary = model::summarize(store, run, key);
  const bool lowest =
      kind == "min" ||
      (kind == "best" &&
       (cached.lower_is_better[key] = lower_is_better(
            key, model::merged_fields(store, run, journal::DocumentKind::kDefinition))));
  const double value = kind == "last" ? summary.last : lowest ? summary.min : summary.max;
  return cached.values[column] = summary.count > 0 ? json_number(value) : Json();
}

// A config key comes before a column of the same name, and that before a metric. The last part of a
// nested config key is enough where nothing else has that name.
std::optional<Json> RunList::field_of(store::Store& store, CachedRun& cached,
                                      const std::string& field, int64_t deadline_ns) {
  const auto config = cached.config.items();
  if (cached.config.contains(field)) return cached.config[field];
  for (const auto& [key, value] : config) {
    if (is_same_field(field, key)) return value;
  }
  const std::string name = lower(field);
  if (name == "host") return Json(cached.hosts);
  if (name == "goodput") return value_of(store, cached, name, deadline_ns);
  if (auto value = outline_value(*cached.outline, name == "tag" ? "tags" : name)) return value;

  const std::string_view prefix = cut_at(name, ':').first;
  const bool has_kind = prefix != name && (prefix == "last" || prefix == "best" ||
                                           prefix == "min" || prefix == "max");
  const std::string typed = has_kind ? field.substr(prefix.size() + 1) : field;
  const auto [spelling, is_new] = cached.values.try_emplace("key:" + typed);
  if (is_new && store.has_key(cached.entry.id, typed)) {
    spelling->second = typed;
  } else if (is_new) {
    for (const std::string& key : store.keys(cached.entry.id)) {
      if (is_same_field(typed, key)) spelling->second = key;
    }
  }
  if (spelling->second.is_string())
    return value_of(
        store, cached,
        fmt::format("{}:{}", has_kind ? prefix : "last", spelling->second.get<std::string>()),
        deadline_ns);

  Json nested = Json::array();
  for (const auto& [key, value] : config) {
    if (is_same_field(field, key.substr(key.find_last_of("/.") + 1))) nested.push_back(value);
  }
  return nested.empty() ? std::nullopt : std::optional(nested);
}

RunPage::Choices RunList::choices(store::Store& store, const std::vector<CachedRun*>& shown) const {
  std::set<std::string> projects;
  std::set<std::string> tags;
  for (const CachedRun& cached : runs_ | std::views::values) {
    projects.insert(cached.entry.project);
    tags.insert(cached.outline->tags.begin(), cached.outline->tags.end());
  }
  std::set<std::string> config_keys;
  std::set<std::string> metric_keys;
  std::map<std::string, size_t> headlines;
  for (const CachedRun* cached : shown) {
    for (const auto& [key, value] : cached->config.items()) config_keys.insert(key);
    if (metric_keys.size() > 10 * kMaxChoices) continue;
    std::vector<std::string> keys = store.keys(cached->entry.id);
    std::erase_if(keys, [](const std::string& key) { return !schema::is_job_key(key); });
    if (const auto headline = schema::choose_headline_key(keys)) ++headlines[*headline];
    metric_keys.insert(keys.begin(), keys.end());
  }
  RunPage::Choices choices{first_of(projects), first_of(tags), first_of(config_keys),
                           first_of(metric_keys)};
  if (!headlines.empty())
    choices.headline_key = std::ranges::max_element(headlines, {}, [](const auto& one) {
                             return std::pair(!schema::best_by_name(one.first).empty(), one.second);
                           })->first;
  return choices;
}

ColumnChoices RunList::columns(store::Store& store, const Parameters& parameters) {
  const std::string typed = lower(parameters.text("q").value_or(""));
  const std::vector<std::string_view> words = split(typed, " ");
  const auto is_wanted = [&](const std::string& key) {
    const std::string text = lower(key);
    return std::ranges::all_of(
        words, [&](std::string_view word) { return text.find(word) != std::string::npos; });
  };
  std::map<std::string, size_t> config_keys;
  std::vector<int64_t> runs;
  {
    const std::scoped_lock lock(mutex_);
    refresh(store);
    for (const CachedRun& cached : runs_ | std::views::values) {
      if (!passes_menus(*cached.outline, parameters)) continue;
      runs.push_back(cached.entry.id);
      for (const auto& [key, value] : cached.config.items()) {
        if (is_wanted(key)) ++config_keys[key];
      }
    }
  }
  std::map<std::string, size_t> metric_keys;
  for (const int64_t run : runs) {
    for (const std::string& key : store.keys(run)) {
      if (schema::is_job_key(key) && is_wanted(key)) ++metric_keys[key];
    }
  }
  ColumnChoices choices;
  choices.config_keys = most_useful(config_keys, choices.left_out);
  choices.metric_keys = most_useful(metric_keys, choices.left_out);
  return choices;
}

RunPage RunList::page(store::Store& store, const Parameters& parameters) {
  const Json columns = parse_json(parameters.text("columns").value_or("[]"));
  if (!columns.is_array() || columns.size() > kMaxColumns ||
      !std::ranges::all_of(columns, &Json::is_string))
    fail("columns is a JSON list of {} names at most", kMaxColumns);
  const std::scoped_lock lock(mutex_);
  refresh(store);
  const int64_t deadline_ns = monotonic_ns() + kJudgingNs;
  const auto forget_view = [](CachedRun& cached) {
    if (cached.entry.closed_version != 0) cached.view.reset();
  };

  RunSearch search(parameters.text("q").value_or(""));
  std::vector<std::pair<Json, CachedRun*>> found;
  const std::string sort = parameters.text("sort").value_or("started_at");
  for (CachedRun& cached : runs_ | std::views::values) {
    const auto lookup = [&](const std::string& field) {
      return field_of(store, cached, field, deadline_ns);
    };
    if (passes_menus(*cached.outline, parameters) && search.matches(cached.search_text, lookup))
      found.emplace_back(sortable(value_of(store, cached, sort, deadline_ns)), &cached);
    forget_view(cached);
  }
  const bool ascending = parameters.text("order") == "asc";
  std::ranges::stable_sort(found, [&](const auto& a, const auto& b) {
    if (a.first.is_null() || b.first.is_null()) return !a.first.is_null();
    return ascending ? a.first < b.first : b.first < a.first;
  });

  const size_t offset = std::min(parameters.number<size_t>("offset").value_or(0), found.size());
  const size_t limit =
      std::min({parameters.number<size_t>("limit").value_or(50), kMaxRows, found.size() - offset});
  std::vector<CachedRun*> shown;
  std::vector<RunPage::Run> rows;
  for (const auto& [order, cached] : std::span(found).subspan(offset, limit)) {
    judge(store, *cached, deadline_ns);
    RunPage::Run& row = rows.emplace_back(RunPage::Run{*cached->outline, cached->verdict, {}});
    for (const Json& column : columns)
      row.values.push_back(value_of(store, *cached, column, deadline_ns));
    forget_view(*cached);
    shown.push_back(cached);
  }
  RunPage page{std::move(rows),       found.size(), runs_.size(),
               choices(store, shown), {},           search.not_understood()};
  for (const std::string column : columns) {
    auto& best = page.best.emplace_back();
    const auto [kind, key] = cut_at(column, ':');
    if (kind != "best") continue;
    bool is_lowest = schema::lower_is_better(key);
    for (const CachedRun* cached : shown) {
      if (const auto known = cached->lower_is_better.find(std::string(key));
          known != cached->lower_is_better.end())
        is_lowest = known->second;
    }
    best = is_lowest ? "min" : "max";
  }
  return page;
}

}  // namespace stepwatch::api
