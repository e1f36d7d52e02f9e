#include "query/runs.h"

#include <algorithm>

#include "journal/layout.h"
#include "query/report.h"
#include "query/sql.h"
#include "query/suggestions.h"

namespace stepwatch::query {
namespace {

bool every_run(const std::string& /*run_folder*/) { return true; }

// Projects and names may both hold slashes, so any part after one may be the name.
bool may_hold(const std::string& run_folder, std::string_view run) {
  for (size_t start = 0;; ++start) {
    if (journal::may_hold_run(run_folder, run.substr(start))) return true;
    start = run.find('/', start);
    if (start == std::string_view::npos) return false;
  }
}

std::string full_name(const store::RunEntry& entry) { return entry.project + "/" + entry.name; }

std::optional<store::RunEntry> resolve(const std::vector<store::RunEntry>& entries,
                                       const std::string& run) {
  std::vector<store::RunEntry> found;
  std::ranges::copy_if(entries, std::back_inserter(found),
                       [&](auto& one) { return full_name(one) == run; });
  if (found.empty()) {
    std::ranges::copy_if(entries, std::back_inserter(found),
                         [&](auto& one) { return one.name == run; });
  }
  if (found.size() > 1) {
    std::vector<std::string> names;
    std::ranges::transform(found, std::back_inserter(names), full_name);
    fail("'{}' is the name of several runs; say which: '{}'", run, fmt::join(names, "', '"));
  }
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

}  // namespace

void Runs::with_run(const std::string& run,
                    const std::function<void(store::Store&, const RunView&)>& reader) {
  bool found = false;
  store_.read([&](const std::string& folder) { return may_hold(folder, run); },
              [&] {
                const auto entry = resolve(store_.runs(), run);
                for (const store::Unreadable& unreadable : store_.unreadable()) {
                  if (!entry || unreadable.run_folder == entry->folder)
                    throw Error(unreadable.reason);
                }
                found = entry.has_value();
                if (!found) return;
                const RunView view = load_run(store_, *entry);
                for (std::string& damage : damage_in(view)) warn(std::move(damage));
                reader(store_, view);
              });
  if (!found) fail_unknown_run(run);
}

void Runs::fail_unknown_run(const std::string& run) {
  std::vector<std::string> names;
  store_.read(every_run, [&] {
    const bool has_project = run.find('/') != std::string::npos;
    names.clear();
    for (const store::RunEntry& entry : store_.runs())
      names.push_back(has_project ? full_name(entry) : entry.name);
  });
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  fail("no run '{}' in {}{}", run, directory().string(),
       names.empty() ? ", which has no runs; choose the directory with --dir or STEPWATCH_DIR"
                     : suggest(run, names));
}

void require_key(store::Store& store, const RunView& run, const std::string& key) {
  const std::vector<std::string> keys = store.keys(run.id);
  if (!std::ranges::binary_search(keys, key)) {
    fail("run '{}' has no key '{}'{}", run.name, key, suggest(key, keys));
  }
}

void Runs::warn(std::string warning) {
  constexpr size_t kMaxWarnings = 10;
  if (warnings_.size() < kMaxWarnings && std::ranges::count(warnings_, warning) == 0) {
    warnings_.push_back(std::move(warning));
  }
}

Table Runs::sql(const std::string& query, const std::vector<Cell>& parameters,
                const std::function<bool()>& interrupted) {
  Table table;
  store_.read(every_run, [&] {
    for (const store::Unreadable& unreadable : store_.unreadable()) warn(unreadable.reason);
    for (std::string& damage : store_.damage()) warn(std::move(damage));
    table = run_sql(store_, query, parameters, interrupted);
  });
  return table;
}

void Runs::remove(const std::string& run_folder) {
  journal::remove_run(directory(), run_folder);
  store_.read([&](const std::string& folder) { return folder == run_folder; }, [] {});
}

Json Runs::overview(const std::string& run) {
  Json overview;
  with_run(run, [&](auto& store, const RunView& view) { overview = overview_of(store, view); });
  return overview;
}

Json Runs::diagnosis(const std::string& run, std::optional<double> gpu_hour_price) {
  if (gpu_hour_price && !(*gpu_hour_price >= 0 && std::isfinite(*gpu_hour_price)))
    fail("a price is a number, 0 or more");
  Json diagnosis;
  with_run(run, [&](auto& store, const RunView& view) {
    diagnosis = diagnosis_of(store, view, gpu_hour_price);
  });
  return diagnosis;
}

Table Runs::summaries(const std::string& run) {
  Table table;
  with_run(run, [&](auto& store, const RunView& view) {
    table = run_sql(store,
                    "SELECT key, last, min, max, count, is_nan, best, unit, description"
                    " FROM summaries WHERE project = ? AND run = ?",
                    {view.project, view.name});
  });
  return table;
}

Table Runs::across_ranks(const std::string& run, const std::string& key) {
  Table table;
  with_run(run, [&](auto& store, const RunView& view) {
    require_key(store, view, key);
    table = combine_ranks(store, view, key);
  });
  return table;
}

Table Runs::points(const std::string& run, const std::string& key) {
  Table table;
  with_run(run, [&](auto& store, const RunView& view) {
    require_key(store, view, key);
    table = list_points(store, view, key);
  });
  return table;
}

History Runs::history(const std::string& run, std::optional<std::vector<std::string>>& keys) {
  History history;
  with_run(run, [&](store::Store& store, const RunView& view) {
    const std::vector<std::string> known = store.keys(view.id);
    if (!keys) {
      keys = known;
      std::erase_if(*keys, [](auto& key) { return !is_logged_by_job(key); });
    }
    // A missing key is an empty column and no error, as it may yet be logged.
    const auto is_known = [&](const std::string& key) {
      return std::ranges::binary_search(known, key);
    };
    if (!keys->empty() && !known.empty() && std::ranges::none_of(*keys, is_known)) {
      warn(fmt::format("run '{}' has no key '{}'{}", view.name, keys->front(),
                       suggest(keys->front(), known)));
    }
    history = read_history(store, view, *keys);
  });
  return history;
}

}  // namespace stepwatch::query
