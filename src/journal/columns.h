// Lossless compression of columns of 64-bit words, shared by sealed segments and the index.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct ZSTD_CCtx_s;

namespace stepwatch::journal {

using Column = std::vector<uint64_t>;

// Packs a sequence of columns and byte strings. Reusable after `finish`.
class Packer {
 public:
  Packer();

  void add_bytes(std::string_view bytes);
  void add_column(std::span<const uint64_t> words);
  std::string finish();

 private:
  void compress_pending(int directive);

  std::shared_ptr<ZSTD_CCtx_s> context_;
  std::string pending_;
  std::string packed_;
  uint32_t unpacked_size_ = 0;
  Column residuals_;
};

// Reads back what a Packer was given, in the same order. Malformed input throws Error.
class Unpacker {
 public:
  explicit Unpacker(std::string_view packed);

  std::string_view take_bytes(size_t count);
  Column take_column(size_t count);

 private:
  std::string unpacked_;
  size_t position_ = 0;
};

}  // namespace stepwatch::journal
