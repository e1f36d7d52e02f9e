// Asking a live job where its ranks are.
#include <fcntl.h>

#include <algorithm>
#include <thread>

#include "api/runs.h"
#include "journal/layout.h"

namespace stepwatch::api {
namespace {

// An agent looks for requests once a second, and may ship the answer a second after that.
constexpr std::chrono::seconds kPatience{8};

// Open for as long as this lives. Throws std::system_error.
class StackRequest {
 public:
  StackRequest(const fs::path& directory, const std::string& run_folder)
      : file_(directory / (journal::stack_request_prefix(run_folder) + random_id()),
              O_WRONLY | O_CREAT | O_EXCL) {}
  StackRequest(const StackRequest&) = delete;
  StackRequest& operator=(const StackRequest&) = delete;
  ~StackRequest() {
    std::error_code ignored;
    fs::remove(file_.path(), ignored);
  }

 private:
  File file_;
};

}  // namespace

model::Stacks Runs::stacks(const RunName& run, std::optional<int> rank) {
  std::string folder;
  model::DumpTimes times;
  const auto look = [&] {
    with_run(
        run.run,
        [&](store::Store& store, const model::RunView& view) {
          folder = view.folder;
          times = model::dump_times_of(store, view, rank);
        },
        run.project);
  };
  look();
  model::DumpTimes before = times;
  const auto is_awaited = [&](const auto& now) {
    return before.contains(now.first) && before.at(now.first) == now.second;
  };

  std::vector<std::string> notes;
  try {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    std::optional<StackRequest> request;
    if (!before.empty()) request.emplace(directory(), folder);
    while (std::ranges::any_of(times, is_awaited) && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      look();
    }
    if (const auto silent = std::ranges::count_if(times, is_awaited); silent > 0) {
      notes.push_back(fmt::format(
          "{} did not answer within {} s. That takes Python, a live agent on the node, and no more "
          "than two such requests a minute in the long run.",
          counted(silent, "rank"), kPatience.count()));
    }
  } catch (const std::system_error& error) {
    before.clear();
    notes.push_back(fmt::format(
        "The job cannot be asked ({}), so these are the stacks that were last saved. Ask through "
        "a server, or as a user who may write to the run directory.",
        error.code().message()));
  }

  model::Stacks stacks;
  with_run(
      run.run,
      [&](auto& store, auto& view) {
        stacks = model::group_stacks(store, view, view.latest(), rank, before);
      },
      run.project);
  stacks.notes = std::move(notes);
  return stacks;
}

}  // namespace stepwatch::api
