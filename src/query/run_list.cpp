#include "query/run_list.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/clock.h"
#include "query/fields.h"
#include "query/memo.h"
#include "query/progress.h"
#include "query/report.h"

namespace stepwatch::query {
namespace {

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

// A word such as `lr<0.01` or `optimizer=adam`. Nothing if it is no condition on this config.
std::optional<bool> test_condition(std::string_view word, const Json& config) {
  const size_t at = word.find_first_of("<=>!");
  const auto field = at == word.npos ? config.end() : config.find(word.substr(0, at));
  if (field == config.end()) return std::nullopt;
  const size_t end = std::min(word.find_first_not_of("<=>!", at), word.size());
  const std::string_view relation = word.substr(at, end - at);
  const Json wanted = parse_json(word.substr(end));
  const auto allows = [&](char sign) {
    return (relation.find(sign) != relation.npos) != (relation[0] == '!');
  };
  if (const auto number = parse_number<double>(word.substr(end)); number && field->is_number()) {
    const Json other = wanted.is_number() ? wanted : Json(*number);
    return allows(*field < other ? '<' : other < *field ? '>' : '=');
  }
  const std::string text = field->is_string() ? field->get<std::string>() : to_text(*field);
  return lower(text) == lower(word.substr(end)) ? allows('=') : relation[0] == '!';
}

bool lower_is_better(const std::string& key, const Json& definitions) {
  const Json goal = definitions.value(key, Json::object()).value("best", Json());
  if (goal.is_string()) return goal == "min";
  return std::ranges::any_of(split("loss error perplexity ppl seconds", " "),
                             [&](auto word) { return lower(key).find(word) != word.npos; });
}

// NaN is as good as missing, and the infinities are numbers.
Json sortable(const Json& value) {
  if (!value.is_string() || !number_in(value)) return value;
  return value == "NaN" ? Json() : Json(*number_in(value));
}

Json first_of(const std::set<std::string>& names) {
  return std::vector(names.begin(), std::next(names.begin(), std::min(names.size(), kMaxChoices)));
}

}  // namespace

// A run that is relayed may be running with all its journals closed.
bool RunList::is_final(const Card& card) {
  return card.entry.settled_stamp != 0 && !card.row.is_null() && card.row["status"] != "running";
}

const RunView& RunList::view_of(store::Store& store, Card& card) {
  if (!card.view) card.view = load_run(store, card.entry);
  return *card.view;
}

void RunList::describe(store::Store& store, Card& card) {
  const RunView& run = view_of(store, card);
  const ProgressReport progress = progress_of(store, run);
  const int64_t end = run.end_unix_ns().value_or(run.read_at_unix_ns);
  card.row = {{"project", run.project},
              {"name", run.name},
              {"status", name_of(run.latest().status)},
              {"started_at", to_seconds(run.start_unix_ns())},
              {"duration", std::max(to_seconds(end) - to_seconds(run.start_unix_ns()), 0.0)},
              {"world_size", run.latest().world_size},
              {"attempts", run.attempts.size()},
              {"step", latest_step(store, run)},
              {"fraction_done", progress.fraction},
              {"seconds_remaining", progress.seconds_remaining},
              {"tags", tags_of(run)}};
  card.config = brief_config(merged_fields(store, run, journal::DocumentKind::kConfig));
  if (!is_final(card)) return;
  remember_settled(store, run, "card", Json::array({card.row, card.config}));
  card.view.reset();
}

void RunList::refresh(store::Store& store) {
  std::map<std::string, Card> current;
  for (const store::RunEntry& entry : store.runs()) {
    auto known = cards_.extract(entry.folder);
    Card& card =
        known ? current.insert(current.end(), std::move(known))->second : current[entry.folder];
    const bool is_unchanged =
        card.entry.id == entry.id && card.entry.settled_stamp == entry.settled_stamp;
    card.view.reset();
    if (is_unchanged && is_final(card)) continue;
    const Json status = card.row.is_null() ? Json() : card.row["status"];
    if (!is_unchanged) card = {};
    card.entry = entry;
    card.values.clear();
    if (Json memo = recall_settled(store, entry, "card"); memo.is_null()) {
      describe(store, card);
    } else {
      card.row = std::move(memo[0]);
      card.config = std::move(memo[1]);
    }
    if (status != card.row["status"]) card.verdict_expires_ns = 0;
    card.words =
        lower(fmt::format("{}/{} {}", entry.project, entry.name,
                          fmt::join(card.row["tags"].get<std::vector<std::string>>(), " ")));
  }
  cards_ = std::move(current);
}

void RunList::judge(store::Store& store, Card& card, int64_t deadline_ns) {
  const int64_t start = monotonic_ns();
  if (start < card.verdict_expires_ns || start > deadline_ns) return;
  const Json diagnosis = diagnosis_of(store, view_of(store, card));
  const Json& findings = diagnosis["findings"];
  card.verdict = {{"goodput", diagnosis["goodput"]["percent"]},
                  {"compared_ranks", diagnosis["compared_ranks"]},
                  {"findings", findings.size()},
                  {"kind", findings.empty() ? Json() : findings[0]["kind"]},
                  {"summary", findings.empty() ? Json() : findings[0]["summary"]}};
  // A live run's verdicts take a twentieth of a core at most.
  const int64_t now = monotonic_ns();
  card.verdict_expires_ns = is_final(card) ? INT64_MAX : now + 20 * (now - start);
}

Json RunList::value_of(store::Store& store, Card& card, const std::string& column,
                       int64_t deadline_ns) {
  const size_t colon = column.find(':');
  if (column == "goodput") {
    judge(store, card, deadline_ns);
    return card.verdict.is_null() ? Json() : card.verdict["goodput"];
  }
  if (colon == column.npos && card.row.contains(column)) return card.row[column];
  const std::string kind = column.substr(0, colon);
  const std::string key = column.substr(colon + 1);
  if (kind == "config") return card.config.value(key, Json());
  if (kind != "last" && kind != "best" && kind != "min" && kind != "max")
    fail("there is no column '{}'", column);
  if (const auto known = card.values.find(column); known != card.values.end()) return known->second;
  if (card.values.size() > 4 * kMaxColumns) card.values.clear();
  if (!store.has_key(card.entry.id, key)) return card.values[column];
  const RunView& run = view_of(store, card);
  const Summary summary = SeriesReader(store, run, key).summarize();
  const bool lowest =
      kind == "min" ||
      (kind == "best" &&
       lower_is_better(key, merged_fields(store, run, journal::DocumentKind::kDefinition)));
  const double value = kind == "last" ? summary.last : lowest ? summary.min : summary.max;
  return card.values[column] = summary.count > 0 ? json_number(value) : Json();
}

bool RunList::matches(const Card& card, const Parameters& parameters) {
  for (const char* field : {"project", "status"}) {
    if (parameters.contains(field) && card.row[field] != parameters.at(field)) return false;
  }
  if (const auto tag = parameters.text("tag");
      tag && std::ranges::count(card.row["tags"], Json(*tag)) == 0)
    return false;
  std::string search;
  const auto is_sign = [](char c) { return c == '<' || c == '=' || c == '>' || c == '!'; };
  for (const std::string typed = parameters.text("q").value_or("");
       const std::string_view word : split(typed, " "))
    search.append(search.empty() || is_sign(search.back()) || is_sign(word[0]) ? "" : " ")
        .append(word);
  return std::ranges::all_of(split(search, " "), [&](std::string_view word) {
    return test_condition(word, card.config).value_or(card.words.find(lower(word)) != word.npos);
  });
}

Json RunList::choices(store::Store& store, const std::vector<Card*>& shown) const {
  std::set<std::string> projects;
  std::set<std::string> tags;
  for (const Card& card : cards_ | std::views::values) {
    projects.insert(card.entry.project);
    for (const Json& tag : card.row["tags"]) tags.insert(tag.get<std::string>());
  }
  std::set<std::string> config_keys;
  std::set<std::string> metric_keys;
  for (const Card* card : shown) {
    for (const auto& [key, value] : card->config.items()) config_keys.insert(key);
    if (metric_keys.size() > 10 * kMaxChoices) continue;
    for (const std::string& key : store.keys(card->entry.id)) {
      if (is_logged_by_job(key)) metric_keys.insert(key);
    }
  }
  return {{"projects", first_of(projects)},
          {"tags", first_of(tags)},
          {"config_keys", first_of(config_keys)},
          {"metric_keys", first_of(metric_keys)}};
}

Json RunList::page(store::Store& store, const Parameters& parameters) {
  const Json columns = parse_json(parameters.text("columns").value_or("[]"));
  if (!columns.is_array() || columns.size() > kMaxColumns ||
      !std::ranges::all_of(columns, &Json::is_string))
    fail("columns is a JSON list of {} names at most", kMaxColumns);
  const std::scoped_lock lock(mutex_);
  refresh(store);
  const int64_t deadline_ns = monotonic_ns() + kJudgingNs;
  const auto forget_view = [](Card& card) {
    if (card.entry.settled_stamp != 0) card.view.reset();
  };

  std::vector<std::pair<Json, Card*>> found;
  const std::string sort = parameters.text("sort").value_or("started_at");
  for (Card& card : cards_ | std::views::values) {
    if (matches(card, parameters))
      found.emplace_back(sortable(value_of(store, card, sort, deadline_ns)), &card);
    forget_view(card);
  }
  const bool ascending = parameters.text("order") == "asc";
  std::ranges::stable_sort(found, [&](const auto& a, const auto& b) {
    if (a.first.is_null() || b.first.is_null()) return !a.first.is_null();
    return ascending ? a.first < b.first : b.first < a.first;
  });

  const size_t offset = std::min(parameters.number<size_t>("offset").value_or(0), found.size());
  const size_t limit =
      std::min({parameters.number<size_t>("limit").value_or(50), kMaxRows, found.size() - offset});
  std::vector<Card*> shown;
  Json rows = Json::array();
  for (const auto& [order, card] : std::span(found).subspan(offset, limit)) {
    judge(store, *card, deadline_ns);
    Json& row = rows.emplace_back(card->row);
    row["verdict"] = card->verdict;
    row["values"] = Json::array();
    for (const Json& column : columns)
      row["values"].push_back(value_of(store, *card, column, deadline_ns));
    forget_view(*card);
    shown.push_back(card);
  }
  return {{"runs", std::move(rows)},
          {"matching", found.size()},
          {"total", cards_.size()},
          {"choices", choices(store, shown)}};
}

}  // namespace stepwatch::query
