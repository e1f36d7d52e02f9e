#include "importers/python_helper.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

namespace stepwatch::importers {
namespace {

pid_t spawn(std::vector<std::string> words, int stream) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, stream, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, stream, STDOUT_FILENO);
  pid_t pid = 0;
  const int error =
      ::posix_spawnp(&pid, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "this needs Python: " + words[0]);
  return pid;
}

}  // namespace

std::vector<std::string> python_command(const std::string& module) {
  // The working directory may be the data's, so it is kept off the module path. -I would also hide
  // a package that was installed with --user.
  constexpr const char* kRunModule =
      "import sys; sys.path[:] = filter(None, sys.path); import runpy; "
      "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)";
  const fs::path beside = fs::read_symlink("/proc/self/exe").parent_path() / "python";
  return {environment("_STEPWATCH_PYTHON").value_or(fs::exists(beside) ? beside : "python3"), "-E",
          "-c", kRunModule, module};
}

PythonHelper::PythonHelper(const std::string& module, const std::vector<std::string>& arguments)
    : module_(module) {
  std::vector<std::string> words = python_command(module);
  python_ = words.front();
  words.insert(words.end(), arguments.begin(), arguments.end());
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    throw std::system_error(errno, std::generic_category(), "socketpair");
  socket_ = Descriptor(ends[0]);
  pid_ = spawn(words, Descriptor(ends[1]).get());
}

PythonHelper::~PythonHelper() {
  if (pid_ == 0) return;
  ::shutdown(socket_.get(), SHUT_WR);
  for (char rest[4096]; TEMP_FAILURE_RETRY(::read(socket_.get(), rest, sizeof rest)) > 0;) {
  }
  ::waitpid(pid_, nullptr, 0);
}

void PythonHelper::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent =
        TEMP_FAILURE_RETRY(::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL));
    if (sent < 0) {
      finish([](std::string_view) {});
      fail("{} stopped early", module_);
    }
    bytes.remove_prefix(sent);
  }
}

void PythonHelper::finish(const std::function<void(std::string_view)>& on_line) {
  ::shutdown(socket_.get(), SHUT_WR);
  std::string pending;
  char buffer[1 << 16];
  for (ssize_t got = 0;
       (got = TEMP_FAILURE_RETRY(::read(socket_.get(), buffer, sizeof buffer))) > 0;) {
    size_t searched = pending.size();
    pending.append(buffer, got);
    for (size_t end = 0; (end = pending.find('\n', searched)) != std::string::npos; searched = 0) {
      if (pending.starts_with('!')) throw Error(pending.substr(1, end - 1));
      on_line(std::string_view(pending).substr(0, end));
      pending.erase(0, end + 1);
    }
  }
  int status = 0;
  ::waitpid(std::exchange(pid_, 0), &status, 0);
  if (status != 0)
    fail("{} could not run {}; is the stepwatch package installed for it?", python_, module_);
}

}  // namespace stepwatch::importers
