#include "recorder/loader_workers.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <map>

#include "base/local_socket.h"
#include "base/process.h"
#include "recorder/helper_thread.h"
#include "recorder/stack_dump.h"

namespace stepwatch::recorder {
namespace {

std::string address_of(int pid) {
  return fmt::format("stepwatch-worker-{}-{}", this_machine().pid_namespace, pid);
}

// By pid. A connection is the question.
std::map<int, Descriptor> connect_to_workers() {
  constexpr size_t kMostWorkers = 64;
  std::map<int, Descriptor> workers;
  for (const int pid : descendants_in(read_process_tree(), ::getpid())) {
    Descriptor socket = connect_to(address_of(pid));
    if (peer_of_this_user(socket.get()) == pid && workers.size() < kMostWorkers)
      workers[pid] = std::move(socket);
  }
  return workers;
}

}  // namespace

void answer_as_loader_worker() try {
  guard_descriptors();
  const auto listener = std::make_shared<Descriptor>(listen_at(address_of(::getpid())));
  if (!*listener) return;
  start_helper_thread("sw-stacks", [listener] {
    for (pollfd waiting{listener->get(), POLLIN, 0}; ::poll(&waiting, 1, -1) != 0;) {
      const Descriptor rank = accept_from(*listener);
      if (!rank && errno != EAGAIN && errno != ECONNABORTED) return;
      if (peer_of_this_user(rank.get())) send_packet(rank.get(), dump_stacks().value_or(""));
    }
  });
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  // The worker only goes without stacks.
}

std::vector<WorkerStack> ask_loader_workers() {
  using namespace std::chrono;
  constexpr size_t kMostBytes = 8 << 10;
  const auto deadline = steady_clock::now() + seconds(1);
  std::vector<WorkerStack> stacks;
  for (const auto& [pid, socket] : connect_to_workers()) {
    const auto left = duration_cast<milliseconds>(deadline - steady_clock::now());
    const std::string stack = receive_packet(socket.get(), left).value_or("");
    // Of the main thread, which comes last, the innermost frames come first.
    const size_t gap = stack.rfind("\n\n");
    if (!stack.empty())
      stacks.push_back({pid, stack.substr(gap == stack.npos ? 0 : gap + 2, kMostBytes)});
  }
  return stacks;
}

void kill_loader_workers() {
  for (const auto& [pid, socket] : connect_to_workers()) ::kill(pid, SIGKILL);
}

}  // namespace stepwatch::recorder
