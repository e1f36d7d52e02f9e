#include "agent/exports.h"

#include "agent/agent_journal.h"
#include "base/server_address.h"

namespace stepwatch::agent {
namespace {

std::vector<std::shared_ptr<exporters::Exporter>> start_all(const exporters::Scope& scope) {
  std::vector<std::shared_ptr<exporters::Exporter>> started;
  const auto guarded = [&](const auto& work) {
    try {
      work();
    } catch (const std::exception& error) {
      scope.tell(fmt::format("warning: {}", error.what()));
    }
  };
  guarded([&] {
    if (is_server_address(scope.rank->destination))
      fail("STEPWATCH_EXPORT is ignored here: with a server, give it to `stepwatch serve`");
    const std::string words = environment("STEPWATCH_EXPORT").value_or("");
    for (const std::string_view word : split(words, " \t\r\n")) {
      guarded([&] {
        const exporters::Spec spec = exporters::parse_specs(word).at(0);
        if (spec.kind == "prometheus")
          fail("export: Prometheus reads /metrics of `stepwatch serve`");
        started.push_back(exporters::Exporter::start(spec, scope));
      });
    }
  });
  return started;
}

}  // namespace

Exports::Exports(const journal::Header& rank, const fs::path& directory) {
  // A spool is emptied as it is shipped, so the copy is what can be followed.
  const fs::path followed = rank.destination.empty() ? directory : fs::path(rank.destination);
  std::error_code unknown;
  scope_ = {followed,
            fs::read_symlink(fmt::format("/proc/{}/cwd", rank.process.pid), unknown),
            rank.start_unix_ns,
            rank,
            std::make_shared<exporters::Watcher>(store::Location{followed}, nullptr, rank),
            [notices = notices_](const std::string& line) {
              const std::scoped_lock lock(notices->mutex);
              notices->lines.push_back(line);
            }};
  *scope_.speaks_for_runs = rank.rank.value_or(0) == 0;
  std::packaged_task<Exporters()> task([scope = scope_] { return start_all(scope); });
  started_ = task.get_future();
  std::thread(std::move(task)).detach();
  // So that even a very short job hears of a mistake.
  started_.wait_for(std::chrono::milliseconds(200));
}

std::vector<std::string> Exports::take_notices() {
  const std::scoped_lock lock(notices_->mutex);
  return std::exchange(notices_->lines, {});
}

void Exports::finish(std::chrono::duration<double> patience) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::ceil<std::chrono::milliseconds>(patience);
  if (started_.wait_until(deadline) != std::future_status::ready) return;
  const Exporters all = started_.get();
  for (const auto& exporter : all) exporter->finish();
  std::vector<Json> shortfalls;
  for (const auto& exporter : all) {
    exporter->await_end(deadline);
    exporter->stop();
    const exporters::Tally tally = exporter->tally();
    if (tally.lost + tally.waiting == 0 && !tally.is_failing) continue;
    shortfalls.push_back({{"destination", exporter->spec().label()},
                          {"sent", tally.sent},
                          {"lost", tally.lost},
                          {"unsent", tally.waiting},
                          {"reason", tally.reason}});
  }
  if (shortfalls.empty()) return;
  // The agent's own journal has been closed and delivered by now.
  std::packaged_task<void()> record([scope = scope_, shortfalls] {
    const auto journal = AgentJournal::open(*scope.rank, scope.directory);
    for (const Json& shortfall : shortfalls)
      journal->event(journal::kAboutHost, journal::kAbsent, "export_incomplete", shortfall);
    journal->close();
  });
  const auto recorded = record.get_future();
  std::thread(std::move(record)).detach();
  recorded.wait_for(std::chrono::seconds(2));
}

}  // namespace stepwatch::agent
