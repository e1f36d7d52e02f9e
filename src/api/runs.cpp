#include "api/runs.h"

#include <algorithm>

#include "api/questions.h"
#include "api/report_page.h"
#include "base/suggestions.h"
#include "base/unicode.h"
#include "journal/layout.h"
#include "model/rollup.h"

namespace stepwatch::api {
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
                                       const std::string& run,
                                       const std::optional<std::string>& project) {
  std::vector<store::RunEntry> found;
  std::ranges::copy_if(entries, std::back_inserter(found), [&](auto& one) {
    return project ? one.project == *project && one.name == run : full_name(one) == run;
  });
  if (found.empty() && !project) {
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

// Agents and standbys outlive their ranks by a moment, and add nothing that would be missed.
bool is_writing(const model::Process& process) {
  const bool is_standby = process.role == model::Process::Role::kHelper &&
                          !process.header.parent_journal.empty() && process.state.key_lists == 0;
  return process.status == schema::Status::kRunning &&
         process.role != model::Process::Role::kAgent && !is_standby;
}

void limit_points(store::Store& store, const model::RunView& run,
                  const std::vector<std::string>& keys, size_t most) {
  if (most == SIZE_MAX) return;
  uint64_t points = 0;
  for (const std::string& key : keys) points += model::summarize(store, run, key).count;
  if (points > most)
    fail("that is {} points, and the limit is {}; ask for fewer keys, or for a part with SQL",
         points, most);
}

}  // namespace

void Runs::read(const store::FolderFilter& wanted, const std::function<void()>& reader) {
  // After a long catch-up, the journals that were read first would seem to have gone silent.
  constexpr int64_t kLongCatchUpNs = 5 * kNanosPerSecond;
  bool has_read = false;
  for (int tries_left = 2; !has_read; --tries_left) {
    const int64_t start_ns = monotonic_ns();
    store_->read(wanted, [&] {
      const std::set<std::string>& grown = store_->report().much_grown;
      for (const store::RunEntry& entry :
           grown.empty() ? std::vector<store::RunEntry>() : store_->runs()) {
        if (grown.contains(entry.folder)) model::roll_up(*store_, model::load_run(*store_, entry));
      }
      has_read = grown.empty() || tries_left == 0 || monotonic_ns() - start_ns < kLongCatchUpNs;
      if (has_read) reader();
    });
  }
}

void Runs::with_run(const std::string& run, const Visit& visit,
                    const std::optional<std::string>& project) {
  bool found = false;
  read([&](const std::string& folder) { return may_hold(folder, run); },
       [&] {
         const auto entry = resolve(store_->runs(), run, project);
         for (const store::Unreadable& unreadable : store_->report().unreadable) {
           if (!entry || unreadable.run_folder == entry->folder) throw Error(unreadable.reason);
         }
         found = entry.has_value();
         if (!found) return;
         const model::RunView view = model::load_run(*store_, *entry);
         for (std::string& damage : model::damage_in(view)) warn(std::move(damage));
         visit(*store_, view);
       });
  if (!found) fail_unknown_run(run);
}

void Runs::fail_unknown_run(const std::string& run) {
  std::vector<std::string> names;
  read(every_run, [&] {
    const bool has_project = run.find('/') != std::string::npos;
    names.clear();
    for (const store::RunEntry& entry : store_->runs())
      names.push_back(has_project ? full_name(entry) : entry.name);
  });
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  throw NotFound(fmt::format(
      "no run '{}' in {}{}", run, directory().string(),
      names.empty() ? ", which has no runs; choose the directory with --dir or STEPWATCH_DIR"
                    : suggest(run, names)));
}

void Runs::with_all(const std::function<void(store::Store&)>& visit) {
  read(every_run, [&] {
    for (const store::Unreadable& unreadable : store_->report().unreadable) warn(unreadable.reason);
    for (std::string& damage : store_->damage()) warn(std::move(damage));
    visit(*store_);
  });
}

Table Runs::sql(const std::string& query, const std::vector<Cell>& parameters,
                const std::function<bool()>& interrupted, sql::Dialect dialect) {
  Table table;
  with_all([&](store::Store& store) {
    table = sql::run_query(store, {query, parameters, interrupted, limits_.sql}, dialect);
  });
  return table;
}

template <typename Ask>
auto Runs::ask_about(const RunName& run, Ask ask) {
  std::invoke_result_t<Ask, store::Store&, const model::RunView&> answer;
  with_run(
      run.run, [&](store::Store& store, const model::RunView& view) { answer = ask(store, view); },
      run.project);
  return answer;
}

diagnosis::Report Runs::diagnose(const RunName& run, const diagnosis::Options& options) {
  return ask_about(
      run, [&](auto& store, auto& view) { return diagnosis::diagnose(store, view, options); });
}

Overview Runs::overview(const RunName& run, bool with_summary) {
  return ask_about(run,
                   [&](auto& store, auto& view) { return overview_of(store, view, with_summary); });
}

Pulse Runs::pulse(const RunName& run) { return ask_about(run, pulse_of); }

Keys Runs::keys(const RunName& run) { return ask_about(run, keys_of); }

std::vector<diagnosis::RankNow> Runs::ranks(const RunName& run) {
  return ask_about(run, diagnosis::ranks_now);
}

model::LinePage Runs::lines(const RunName& run, const model::LineRequest& request) {
  return ask_about(
      run, [&](auto& store, auto& view) { return model::read_lines(store, view, request); });
}

std::string Runs::report_page(const RunName& run) { return ask_about(run, report_page_of); }

Json Runs::report(const std::string& question, const Parameters& parameters) {
  return ask_about(
      {parameters.required("run"), parameters.text("project")},
      [&](auto& store, auto& view) { return reports().at(question)(store, view, parameters); });
}

Table Runs::table(const std::string& question, const Parameters& parameters) {
  return ask_about({parameters.required("run"), parameters.text("project")},
                   [&](auto& store, auto& view) {
                     if (question == "points")
                       limit_points(store, view, {parameters.required("key")}, limits_.sql.rows);
                     return tables().at(question)(store, view, parameters);
                   });
}

journal::CheckResult Runs::check(const std::vector<std::string>& runs) {
  std::vector<std::string> folders;
  for (const std::string& run : runs)
    with_run(run,
             [&](auto& /*store*/, const model::RunView& view) { folders.push_back(view.folder); });
  take_warnings();
  if (!fs::is_directory(directory()))
    fail("there is no run directory {}; choose one with --dir or STEPWATCH_DIR",
         directory().string());
  if (runs.empty()) folders = list_folder(journal::runs_folder(directory()));
  return journal::check_runs(directory(), folders);
}

std::vector<std::string> Runs::remove(const std::vector<std::string>& runs, bool force) {
  std::map<std::string, std::string> names_by_folder;
  for (const std::string& run : runs) {
    with_run(run, [&](auto& /*store*/, const model::RunView& view) {
      if (!force && std::ranges::any_of(view.processes, is_writing))
        fail("run '{}' is still running; stop it first, or pass --force", run);
      names_by_folder[view.folder] = full_name(view);
    });
  }
  take_warnings();
  return remove_folders(names_by_folder);
}

std::vector<std::string> Runs::remove_folders(
    const std::map<std::string, std::string>& names_by_folder) {
  std::vector<std::string> names;
  for (const auto& [folder, name] : names_by_folder) {
    journal::remove_run(directory(), folder);
    names.push_back(name);
  }
  store_->read([&](const std::string& folder) { return names_by_folder.contains(folder); }, [] {});
  return names;
}

model::History Runs::history(const std::string& run,
                             std::optional<std::vector<std::string>>& keys) {
  model::History history;
  with_run(run, [&](store::Store& store, const model::RunView& view) {
    const std::vector<std::string> known = store.keys(view.id);
    if (!keys) {
      keys = known;
      std::erase_if(*keys, [](auto& key) { return !schema::is_job_key(key); });
    }
    // A missing key is an empty column and no error, as it may yet be logged.
    const auto is_known = [&](const std::string& key) {
      return std::ranges::binary_search(known, key);
    };
    for (std::string& key : *keys) {
      if (!is_known(key) && is_known(composed_utf8(key))) key = composed_utf8(key);
    }
    if (!keys->empty() && !known.empty() && std::ranges::none_of(*keys, is_known)) {
      warn(fmt::format("run '{}' has no key '{}'{}", view.name, keys->front(),
                       suggest(keys->front(), known)));
    }
    limit_points(store, view, *keys, limits_.history_points);
    history = model::read_history(store, view, *keys);
  });
  return history;
}

}  // namespace stepwatch::api
