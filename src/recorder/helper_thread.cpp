#include "recorder/helper_thread.h"

#include <pthread.h>

#include <csignal>
#include <future>
#include <memory>
#include <thread>

namespace stepwatch::recorder {

void start_helper_thread(const char* name, std::function<void()> work) {
  // A new thread inherits its maker's signal mask.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  sigdelset(&all, SIGBUS);  // which GuardedMapping must be able to catch
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const std::unique_ptr<sigset_t, void (*)(sigset_t*)> restore(
      &previous, [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); });
  std::thread([name, work = std::move(work)] {
    pthread_setname_np(pthread_self(), name);
    work();
  }).detach();
}

std::optional<bool> within_deadline(std::chrono::milliseconds deadline,
                                    std::function<bool()> question) {
  try {
    const auto task = std::make_shared<std::packaged_task<bool()>>(std::move(question));
    std::future<bool> answer = task->get_future();
    start_helper_thread("sw-look", [task] { (*task)(); });
    if (answer.wait_for(deadline) != std::future_status::ready) return std::nullopt;
    return answer.get();
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

}  // namespace stepwatch::recorder
