#include "exporters/node_exports.h"

#include <future>

#include "agent/agent_journal.h"
#include "base/log.h"
#include "base/server_address.h"
#include "base/text.h"
#include "exporters/exporter.h"
#include "schema/events.h"

namespace stepwatch::exporters {
namespace {

std::vector<std::shared_ptr<Exporter>> start_all(const Scope& scope) {
  std::vector<std::shared_ptr<Exporter>> started;
  const auto guarded = [&](const auto& work) {
    try {
      work();
    } catch (const std::exception& error) {
      scope.notify(logging::Level::kWarning, error.what());
    }
  };
  guarded([&] {
    if (is_server_address(scope.rank->destination))
      fail("STEPWATCH_EXPORT is ignored here: with a server, give it to `stepwatch serve`");
    const std::string words = environment("STEPWATCH_EXPORT").value_or("");
    for (const std::string_view word : split(words, " \t\r\n")) {
      guarded([&] {
        const Spec spec = parse_specs(word).at(0);
        if (spec.kind == "prometheus")
          fail("export: Prometheus reads /metrics of `stepwatch serve`");
        started.push_back(Exporter::start(spec, scope));
      });
    }
  });
  return started;
}

// For work that may hang on a mount, and so must own what it uses. A failure gives an empty result.
template <typename Work>
auto in_background(Work work) {
  using Result = std::invoke_result_t<Work>;
  std::packaged_task<Result()> task([work = std::move(work)] {
    try {
      return work();
    } catch (const std::exception& error) {
      logging::warning("export: {}", error.what());
      return Result();
    }
  });
  std::future<Result> result = task.get_future();
  std::thread(std::move(task)).detach();
  return result;
}

class NodeExports final : public agent::Exports {
 public:
  NodeExports(const journal::Header& rank, const fs::path& directory);

  void take_over_run_status() override { *scope_.exports_run_status = true; }
  std::vector<std::string> take_notices() override;
  void finish(std::chrono::duration<double> timeout) override;

 private:
  using Exporters = std::vector<std::shared_ptr<Exporter>>;

  struct Notices {
    std::mutex mutex;
    std::vector<std::string> lines;
  };

  std::shared_ptr<Notices> notices_ = std::make_shared<Notices>();
  Scope scope_;
  std::future<Exporters> started_;
};

NodeExports::NodeExports(const journal::Header& rank, const fs::path& directory) {
  // A spool is emptied as it is shipped, so the copy is what can be followed.
  const fs::path followed = rank.destination.empty() ? directory : fs::path(rank.destination);
  std::error_code unknown;
  scope_ = {followed,
            fs::read_symlink(fmt::format("/proc/{}/cwd", rank.process.pid), unknown),
            rank.start_unix_ns,
            rank,
            std::make_shared<Judge>(store::Location{followed}, nullptr, rank),
            [notices = notices_](logging::Level level, const std::string& line) {
              logging::write(level, line);
              const std::scoped_lock lock(notices->mutex);
              notices->lines.push_back(logging::for_user(level, line));
            }};
  *scope_.exports_run_status = rank.rank.value_or(0) == 0;
  started_ = in_background([scope = scope_] { return start_all(scope); });
  // So that even a very short job hears of a mistake.
  started_.wait_for(std::chrono::milliseconds(200));
}

std::vector<std::string> NodeExports::take_notices() {
  const std::scoped_lock lock(notices_->mutex);
  return std::exchange(notices_->lines, {});
}

void NodeExports::finish(std::chrono::duration<double> timeout) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::ceil<std::chrono::milliseconds>(timeout);
  if (started_.wait_until(deadline) != std::future_status::ready) return;
  const Exporters all = started_.get();
  for (const auto& exporter : all) exporter->finish();
  std::vector<Json> shortfalls;
  for (const auto& exporter : all) {
    const bool has_ended = exporter->await_end(deadline);
    exporter->stop();
    Counters counters = exporter->counters();
    if (!has_ended) {
      auto unsent = in_background([exporter] { return exporter->count_unsent(); });
      if (unsent.wait_for(std::chrono::seconds(2)) == std::future_status::ready)
        counters.waiting = std::max(counters.waiting, unsent.get());
    }
    if (counters.lost + counters.waiting == 0 && !counters.is_failing) continue;
    logging::warning("export to {} is incomplete: {} lost, {} unsent ({})",
                     exporter->spec().label(), counters.lost, counters.waiting, counters.reason);
    shortfalls.push_back({{"destination", exporter->spec().label()},
                          {"sent", counters.sent},
                          {"lost", counters.lost},
                          {"unsent", counters.waiting},
                          {"reason", counters.reason}});
  }
  if (shortfalls.empty()) return;
  // The agent's own journal has been closed and delivered by now.
  const auto recorded = in_background([scope = scope_, shortfalls] {
    const auto journal = agent::AgentJournal::open(*scope.rank, scope.directory);
    for (const Json& shortfall : shortfalls)
      journal->event(journal::kAboutHost, journal::kAbsent, schema::event::kExportIncomplete,
                     shortfall);
    journal->close();
  });
  recorded.wait_for(std::chrono::seconds(2));
}

}  // namespace

std::unique_ptr<agent::Exports> start_node_exports(const journal::Header& rank,
                                                   const fs::path& directory) {
  return std::make_unique<NodeExports>(rank, directory);
}

}  // namespace stepwatch::exporters
