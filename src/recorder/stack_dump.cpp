#include "recorder/stack_dump.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "base/process.h"

namespace stepwatch::recorder {
namespace {

std::atomic<int> source_signal{0};
std::atomic<int> source_descriptor{-1};
std::atomic<sighandler_t> source_handler{SIG_DFL};

sighandler_t handler_of(int number) {
  struct sigaction action{};
  return ::sigaction(number, nullptr, &action) == 0 ? action.sa_handler : SIG_DFL;
}

void handle_on_this_thread(int number) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, number);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  pthread_kill(pthread_self(), number);
  pthread_sigmask(SIG_BLOCK, &only, nullptr);
}

}  // namespace

void set_stack_source(int signal, int descriptor) {
  source_descriptor = descriptor;
  source_handler = handler_of(signal);
  source_signal = signal;
}

std::optional<std::string> dump_stacks() {
  constexpr size_t kMaxBytes = 64 << 10;
  constexpr std::chrono::milliseconds kTimeToWrite{100};
  const int number = source_signal;
  const int descriptor = source_descriptor;
  if (number == 0 || source_handler == SIG_DFL || handler_of(number) != source_handler) {
    return std::nullopt;
  }
  const off_t start = ::lseek(descriptor, 0, SEEK_CUR);
  if (start < 0) return std::nullopt;

  // A running main thread takes the signal itself, so that its frames hold still. One that is in a
  // system call is left alone, since not all code survives EINTR.
  if (read_process_stat(::getpid()).value_or(ProcessStat{}).state == 'R') {
    ::tgkill(::getpid(), ::getpid(), number);
    std::this_thread::sleep_for(kTimeToWrite);
  } else {
    handle_on_this_thread(number);
  }

  // The main thread comes last, so it is the end that is kept.
  const off_t end = ::lseek(descriptor, 0, SEEK_CUR);
  if (end <= start) return std::nullopt;
  std::string text(std::min<size_t>(end - start, kMaxBytes), '\0');
  if (::pread(descriptor, text.data(), text.size(), end - std::ssize(text)) != std::ssize(text)) {
    return std::nullopt;
  }
  return text;
}

}  // namespace stepwatch::recorder
