#include "recorder/guarded_mapping.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <system_error>

#include "recorder/signal_chain.h"

namespace stepwatch::recorder {

struct GuardedMapping::Slot {
  std::atomic<char*> memory{nullptr};
  std::atomic<size_t> size{0};
  std::atomic<size_t> shared_size{0};
};

namespace {

std::array<GuardedMapping::Slot, 1024> slots;
const size_t kPageBytes = ::getpagesize();

bool mend(const void* address) {
  for (GuardedMapping::Slot& slot : slots) {
    char* const memory = slot.memory;
    const size_t offset =
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(memory);
    if (memory == nullptr || offset >= slot.shared_size) continue;
    const size_t first = offset / kPageBytes * kPageBytes;
    return ::mmap(memory + first, slot.shared_size.exchange(first) - first, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
  }
  return false;
}

void on_bus_error(const Predecessor& predecessor, int number, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  const bool is_mended = info != nullptr && info->si_code > 0 && mend(info->si_addr);
  errno = saved_errno;
  if (!is_mended) pass_on_fault(predecessor.action, number, info, context);
}

// A child has none of the mappings, and may map files of its own at their addresses.
void forget_in_child() {
  for (GuardedMapping::Slot& slot : slots) {
    slot.shared_size = 0;
    slot.memory = nullptr;
  }
}

}  // namespace

GuardedMapping::GuardedMapping(const File& file, size_t size) {
  [[maybe_unused]] static const int kHook = ::pthread_atfork(nullptr, nullptr, forget_in_child);
  stay_first();
  void* const memory =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
  if (memory == MAP_FAILED)
    throw std::system_error(errno, std::generic_category(), file.path().string());
  ::madvise(memory, size, MADV_DONTFORK);
  slot_ = std::ranges::find_if(slots, [&](Slot& slot) {
    char* none = nullptr;
    return slot.memory.compare_exchange_strong(none, static_cast<char*>(memory));
  });
  if (slot_ == slots.end()) {
    ::munmap(memory, size);
    throw std::system_error(std::make_error_code(std::errc::operation_not_supported),
                            "too many mappings");
  }
  slot_->size = slot_->shared_size = size;
}

GuardedMapping::~GuardedMapping() {
  slot_->shared_size = 0;
  ::munmap(slot_->memory, slot_->size);
  slot_->memory = nullptr;
}

char* GuardedMapping::memory() const { return slot_->memory; }

size_t GuardedMapping::shared_size() const { return slot_->shared_size; }

void GuardedMapping::stay_first() { SignalChain<on_bus_error>::put_first(SIGBUS, SA_ONSTACK); }

}  // namespace stepwatch::recorder
