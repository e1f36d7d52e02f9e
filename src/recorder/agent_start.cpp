#include "recorder/agent_start.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <memory>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "recorder/agent_protocol.h"

namespace stepwatch::recorder {
namespace {

using namespace std::chrono_literals;

std::string agent_program() {
  if (auto given = environment("STEPWATCH_AGENT")) return *given;
  // Fixed at first use, as the path that the loader knows may be relative.
  static const std::string kBeside = [] {
    Dl_info library{};
    const bool known = ::dladdr(reinterpret_cast<void*>(&agent_program), &library) != 0;
    return (fs::absolute(known ? library.dli_fname : ".").parent_path() / "stepwatch-agent")
        .string();
  }();
  return kBeside;
}

// The program detaches a child and returns, so that the job never has the agent among its children.
void spawn_agent(int listener) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, listener, protocol::kListenerDescriptor);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  }
  std::string program = agent_program();
  char* const arguments[] = {program.data(), nullptr};
  pid_t pid = 0;
  const int error = ::posix_spawn(&pid, program.c_str(), &actions, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), program);

  int status = 0;
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  while (::waitpid(pid, &status, WNOHANG) == 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(200us);
  }
  if (status != 0) fail("{} failed as it started", program);
}

Descriptor new_socket() {
  Descriptor socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket) throw std::system_error(errno, std::generic_category(), "socket");
  return socket;
}

}  // namespace

Descriptor connect_or_start_agent(const std::string& address) {
  constexpr int kTries = 200;
  sockaddr_un where{.sun_family = AF_UNIX, .sun_path = {}};
  const size_t length = address.copy(where.sun_path + 1, sizeof where.sun_path - 1);
  const auto* const generic = reinterpret_cast<const sockaddr*>(&where);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);

  bool started = false;
  for (int tries = 0; tries < kTries; ++tries) {
    Descriptor socket = new_socket();
    if (::connect(socket.get(), generic, size) == 0) {
      if (!protocol::peer_is_this_user(socket.get())) fail("another user holds its socket");
      return socket;
    }
    if (started) fail("it left as soon as it started");
    if (::bind(socket.get(), generic, size) == 0 && ::listen(socket.get(), SOMAXCONN) == 0) {
      spawn_agent(socket.get());
      started = true;
    } else {
      std::this_thread::sleep_for(1ms);  // another rank is between bind and listen
    }
  }
  fail("its socket does not answer");
}

}  // namespace stepwatch::recorder
