#pragma once

#include <bit>
#include <cstring>
#include <optional>
#include <string_view>

namespace stepwatch {

static_assert(std::endian::native == std::endian::little, "stored structs are little-endian");

template <typename T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

template <typename T>
T load(const char* at) {
  T value;
  std::memcpy(static_cast<void*>(&value), at, sizeof(T));
  return value;
}

// Reads a T off the front of `bytes`, or nothing if they are too few.
template <typename T>
std::optional<T> take(std::string_view& bytes) {
  if (bytes.size() < sizeof(T)) return std::nullopt;
  const T value = load<T>(bytes.data());
  bytes.remove_prefix(sizeof(T));
  return value;
}

constexpr size_t round_up_to_word(size_t size) { return (size + 7) & ~size_t{7}; }

}  // namespace stepwatch
