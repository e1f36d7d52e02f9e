#include "recorder/notice.h"

#include <poll.h>
#include <unistd.h>

#include <climits>

#include "base/text.h"

namespace stepwatch::recorder {

void notice(std::string_view message) {
  // A pipe that polls as writable takes PIPE_BUF bytes without blocking.
  const std::string line = ("stepwatch: " + printable(message)).substr(0, PIPE_BUF - 1) + "\n";
  pollfd target{.fd = STDERR_FILENO, .events = POLLOUT, .revents = 0};
  if (::poll(&target, 1, 0) == 1 && target.revents == POLLOUT) {
    [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, line.data(), line.size());
  }
}

void Warnings::warn(std::string_view topic, std::string_view message) {
  constexpr size_t kMaxTopics = 20;
  if (topics_.size() > kMaxTopics || !topics_.emplace(topic).second) return;
  notice(topics_.size() <= kMaxTopics
             ? "warning: " + std::string(message)
             : "warning: further warnings are not shown; `stepwatch show` counts what was dropped");
}

}  // namespace stepwatch::recorder
