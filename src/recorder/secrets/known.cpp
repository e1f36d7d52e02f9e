#include "recorder/secrets/known.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "base/text.h"
#include "recorder/secrets/looks.h"

namespace stepwatch::recorder {
namespace {

// Filled from the front and never emptied, so it needs no lock, which a fork could leave held.
std::array<std::atomic<const std::string*>, 256> known{};
std::atomic<uintptr_t> environment_seen{0};

}  // namespace

void remember_secret(std::string_view value, Secrecy secrecy) {
  // Under a name such as DATASET_KEY it may as well be a part of many paths.
  if (secrecy <= Secrecy::kIfRandom ||
      (secrecy == Secrecy::kIfMixed && !is_secret(value, Secrecy::kIfRandom)))
    return;
  constexpr size_t kShortestMixed = 8;
  constexpr size_t kShortestOfAll = 16;
  const bool is_distinct = value.size() >= kShortestOfAll ||
                           (value.size() >= kShortestMixed && is_secret(value, Secrecy::kIfMixed));
  // GOOGLE_APPLICATION_CREDENTIALS names a file.
  if (!is_distinct || !is_secret(value, Secrecy::kUnlessPlain) || is_placeholder(value)) return;
  auto copy = std::make_unique<const std::string>(value);
  for (auto& slot : known) {
    const std::string* present = nullptr;
    if (slot.compare_exchange_strong(present, copy.get())) {
      std::ignore = copy.release();
      return;
    }
    if (*present == value) return;
  }
}

void remember_secrets_of_environment() {
  // setenv gives a changed variable a new address.
  uintptr_t addresses = 0;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
    addresses = addresses * 31 + reinterpret_cast<uintptr_t>(*entry);
  if (environment_seen.exchange(addresses) == addresses) return;
  read_users_names();
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const auto [name, value] = cut_at(*entry, '=');
    remember_secret(value, secrecy_of(name, Setting::kYes));
  }
}

size_t count_known_secrets() {
  return std::ranges::find_if(known, [](const auto& slot) { return slot == nullptr; }) -
         known.begin();
}

void hide_known_secrets(std::string& text) {
  for (const std::string* secret : known) {
    if (secret == nullptr) return;
    for (size_t at = text.find(*secret); at != std::string::npos;
         at = text.find(*secret, at + kRedacted.size()))
      text.replace(at, secret->size(), kRedacted);
  }
}

}  // namespace stepwatch::recorder
