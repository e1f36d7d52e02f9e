#include "recorder/stack_dump.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <span>
#include <thread>

#include "base/process.h"
#include "recorder/helper_thread.h"

namespace stepwatch::recorder {
namespace {

constexpr size_t kMaxBytes = 64 << 10;

std::atomic<WithInterpreterLock> interpreter_lock{nullptr};
std::atomic<bool> is_lock_awaited{false};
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

// A running main thread takes the signal itself, so that its frames hold still. One that is in a
// system call is left alone, since not all code survives EINTR.
void handle_without_lock(int number) {
  constexpr std::chrono::milliseconds kTimeToWrite{100};
  if (read_process_stat(::getpid()).value_or(ProcessStat{}).state != 'R')
    return handle_on_this_thread(number);
  ::tgkill(::getpid(), ::getpid(), number);
  std::this_thread::sleep_for(kTimeToWrite);
}

bool is_sealed(int descriptor) {
  const int seals = ::fcntl(descriptor, F_GET_SEALS);
  return seals > 0 && (seals & F_SEAL_SHRINK) != 0;
}

// Safe in a signal handler, if `handle` is.
std::string_view dump_into(std::span<char> room, void (*handle)(int signal)) {
  const int number = source_signal;
  const int descriptor = source_descriptor;
  // The seal shows that no file of the program's own has taken the descriptor's number.
  if (number == 0 || source_handler == SIG_DFL || handler_of(number) != source_handler ||
      !is_sealed(descriptor) || ::lseek(descriptor, 0, SEEK_SET) != 0) {
    return {};
  }
  handle(number);
  // The main thread comes last, so it is the end that is kept.
  const off_t end = std::max<off_t>(::lseek(descriptor, 0, SEEK_CUR), 0);
  const off_t size = std::min<off_t>(end, std::ssize(room));
  if (::pread(descriptor, room.data(), size, end - size) != size) return {};
  return {room.data(), static_cast<size_t>(size)};
}

std::string dump_by(void (*handle)(int signal)) {
  std::vector<char> room(kMaxBytes);
  return std::string(dump_into(room, handle));
}

// With the lock no thread's frames can change, and none needs a signal. Nothing if a thread keeps
// the lock, which means that it is in one long call into native code.
std::optional<std::string> dump_under_lock() {
  constexpr std::chrono::milliseconds kPatience{300};
  const WithInterpreterLock with_lock = interpreter_lock;
  if (with_lock == nullptr || source_signal == 0 || is_lock_awaited.exchange(true))
    return std::nullopt;
  const auto text = std::make_shared<std::string>();
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  const auto is_done = within_deadline(kPatience, [=] {
    with_lock([&] {
      if (std::chrono::steady_clock::now() < deadline) *text = dump_by(handle_on_this_thread);
    });
    is_lock_awaited = false;
    return true;
  });
  return is_done ? std::optional(*text) : std::nullopt;
}

}  // namespace

int open_stack_memory() {
  return ::memfd_create("stepwatch-stacks", MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

void set_stack_source(int signal, int descriptor, WithInterpreterLock with_lock) {
  ::fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK);
  source_descriptor = descriptor;
  source_handler = handler_of(signal);
  interpreter_lock = with_lock;
  is_lock_awaited = false;
  source_signal = signal;
}

std::optional<std::string> dump_stacks() {
  std::optional<std::string> text = dump_under_lock();
  if (!text) text = dump_by(handle_without_lock);
  return text->empty() ? std::nullopt : text;
}

std::string_view dump_stacks_after_crash() {
  static std::array<char, kMaxBytes> room;
  return dump_into(room, handle_on_this_thread);
}

}  // namespace stepwatch::recorder
