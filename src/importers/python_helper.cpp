#include "importers/python_helper.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <memory>

#include "base/error.h"
#include "base/file.h"

namespace stepwatch::importers {
namespace {

pid_t spawn(std::vector<std::string> words, int output) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  pid_t pid = 0;
  const int error =
      ::posix_spawnp(&pid, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "this needs Python: " + words[0]);
  return pid;
}

}  // namespace

void run_python_helper(const std::string& module, const std::vector<std::string>& arguments,
                       const std::function<void(std::string_view)>& on_line) {
  const fs::path beside = fs::read_symlink("/proc/self/exe").parent_path() / "python";
  // -I keeps the working directory, which may be the data's, off the module path.
  std::vector<std::string> words{fs::exists(beside) ? beside.string() : "python3", "-I", "-m",
                                 module};
  words.insert(words.end(), arguments.begin(), arguments.end());
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0)
    throw std::system_error(errno, std::generic_category(), "pipe");
  const Descriptor reading(ends[0]);
  const pid_t pid = spawn(words, Descriptor(ends[1]).get());

  std::string pending;
  char buffer[1 << 16];
  for (ssize_t got = 0;
       (got = TEMP_FAILURE_RETRY(::read(reading.get(), buffer, sizeof buffer))) > 0;) {
    size_t searched = pending.size();
    pending.append(buffer, got);
    for (size_t end = 0; (end = pending.find('\n', searched)) != std::string::npos; searched = 0) {
      if (pending.starts_with('!')) throw Error(pending.substr(1, end - 1));
      on_line(std::string_view(pending).substr(0, end));
      pending.erase(0, end + 1);
    }
  }
  int status = 0;
  ::waitpid(pid, &status, 0);
  if (status != 0)
    fail("{} could not run {}; is the stepwatch package installed for it?", words[0], module);
}

}  // namespace stepwatch::importers
