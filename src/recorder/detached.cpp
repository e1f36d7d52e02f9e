#include "recorder/detached.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "recorder/helper_thread.h"

namespace stepwatch::recorder {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::seconds kStartDeadline{2};

struct Start {
  Start() { posix_spawn_file_actions_init(&actions); }
  Start(const Start&) = delete;
  Start& operator=(const Start&) = delete;
  ~Start() { posix_spawn_file_actions_destroy(&actions); }

  std::string program;
  posix_spawn_file_actions_t actions{};
  int error = 0;
  int status = 0;
  std::atomic<bool> is_done{false};
};

// Runs the program up to where it has detached.
void spawn_and_wait(Start& start) {
  char* const arguments[] = {start.program.data(), nullptr};
  pid_t pid = 0;
  start.error =
      ::posix_spawn(&pid, start.program.c_str(), &start.actions, nullptr, arguments, environ);
  const auto deadline = std::chrono::steady_clock::now() + kStartDeadline;
  while (start.error == 0 && ::waitpid(pid, &start.status, WNOHANG) == 0 &&
         std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(200us);
  start.is_done = true;
}

int be_foster_parent(void* start) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  spawn_and_wait(*static_cast<Start*>(start));
  ::closefrom(0);
  while (::waitpid(-1, nullptr, 0) > 0) {
  }
  return 0;
}

// A container's first process inherits every orphan, and the job's own `wait` would then never
// return. So the program gets a parent that outlives it. That one shares this process's memory and
// sends no signal when it ends, which hides it from `wait`.
void spawn_through_foster_parent(const std::shared_ptr<Start>& start) {
  start_helper_thread("sw-foster", [start] {
    std::vector<char> stack(256 << 10);
    const pid_t pid = ::clone(be_foster_parent, stack.data() + stack.size(), CLONE_VM, start.get());
    if (pid < 0) {
      start->error = errno;
      start->is_done = true;
      return;
    }
    // The stack and this thread's own variables are the foster parent's until it ends.
    ::waitpid(pid, nullptr, __WCLONE);
  });
  const auto deadline = std::chrono::steady_clock::now() + 2 * kStartDeadline;
  while (!start->is_done && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(200us);
}

}  // namespace

std::string program_beside_library(const std::string& name) {
  // Fixed at first use, as the path that the loader knows may be relative.
  static const fs::path kFolder = [] {
    Dl_info library{};
    const bool known = ::dladdr(reinterpret_cast<void*>(&program_beside_library), &library) != 0;
    return fs::absolute(known ? library.dli_fname : ".").parent_path();
  }();
  return kFolder / name;
}

void start_detached(std::string program, const std::vector<int>& descriptors) {
  const auto start = std::make_shared<Start>();
  start->program = std::move(program);
  posix_spawn_file_actions_t& actions = start->actions;
  for (int number = kFirstPassedDescriptor; const int descriptor : descriptors) {
    descriptor < 0 ? posix_spawn_file_actions_addclose(&actions, number++)
                   : posix_spawn_file_actions_adddup2(&actions, descriptor, number++);
  }
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  ::getpid() == 1 ? spawn_through_foster_parent(start) : spawn_and_wait(*start);
  if (!start->is_done || start->status != 0) fail("{} failed as it started", start->program);
  if (start->error != 0)
    throw std::system_error(start->error, std::generic_category(), start->program);
}

bool detach(int first_unwanted) {
  ::closefrom(first_unwanted);
  const pid_t child = ::fork();
  if (child != 0) ::_exit(child < 0 ? 1 : 0);
  for (const int number : {SIGINT, SIGHUP, SIGPIPE, SIGXFSZ, SIGUSR1, SIGUSR2})
    std::signal(number, SIG_IGN);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  return ::setsid() >= 0 && ::chdir("/") == 0;
}

}  // namespace stepwatch::recorder
