// ClickHouse's binary formats and literals, for the types that the store uses.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/bytes.h"

namespace stepwatch::store::clickhouse {

// RowBinary, in which every integer is an Int64.
class RowWriter {
 public:
  template <typename... Values>
  void add(const Values&... values) {
    (put(values), ...);
  }

  // Precedes each value of a Nullable column, and is all there is of a null.
  void add_null_mark(bool is_null) { bytes_ += is_null ? '\1' : '\0'; }

  // A length, or one of the two counts that begin a block of the Native format.
  void add_count(size_t count);

  void add_words(std::span<const uint64_t> words) {
    bytes_.append(reinterpret_cast<const char*>(words.data()), words.size_bytes());
  }

  void reserve(size_t bytes) { bytes_.reserve(bytes); }
  const std::string& bytes() const { return bytes_; }
  std::string take() { return std::exchange(bytes_, {}); }

 private:
  void put(std::integral auto value) { bytes_ += bytes_of(static_cast<int64_t>(value)); }
  void put(double value) { bytes_ += bytes_of(value); }
  void put(std::string_view text) {
    add_count(text.size());
    bytes_ += text;
  }

  std::string bytes_;
};

// The reverse. Throws Unavailable for bytes that end too soon.
class RowReader {
 public:
  explicit RowReader(std::string bytes) : bytes_(std::move(bytes)) {}

  bool more() const { return at_ < bytes_.size(); }
  int64_t integer() { return load<int64_t>(advance(sizeof(int64_t))); }
  double real() { return load<double>(advance(sizeof(double))); }
  std::string text();

  // The next `size` bytes.
  const char* advance(size_t size);

 private:
  std::string bytes_;
  size_t at_ = 0;
};

std::string literal(std::string_view text);

}  // namespace stepwatch::store::clickhouse
