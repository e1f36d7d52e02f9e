#include "journal/columns.h"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/bytes.h"
#include "base/error.h"
#include "journal/format.h"

namespace stepwatch::journal {
namespace {

// A column is stored as residuals: (word - base) >> shift, differenced `order` times. The shift
// drops the zero bits that float32 values and round counts have at the bottom of a double.
struct Transform {
  uint8_t order;
  uint8_t shift;
  uint8_t width;  // bytes in each residual
};

constexpr size_t kMaxOrder = 3;
// Shorter byte planes do not pay for an entropy table of their own.
constexpr size_t kMinRowsForOwnBlock = 192;

uint64_t zigzag(uint64_t word) { return word << 1 ^ (0 - (word >> 63)); }
uint64_t unzigzag(uint64_t word) { return word >> 1 ^ (0 - (word & 1)); }

uint8_t cheapest_order(std::span<const uint64_t> words) {
  if (words.size() <= kMaxOrder) return 0;
  std::array<size_t, kMaxOrder + 1> bits{};
  const size_t stride = words.size() / 64 + 1;
  for (size_t i = kMaxOrder; i < words.size(); i += stride) {
    std::array<uint64_t, kMaxOrder + 1> recent{words[i], words[i - 1], words[i - 2], words[i - 3]};
    bits[0] += std::bit_width(recent[0]);
    for (size_t order = 1; order <= kMaxOrder; ++order) {
      for (size_t k = 0; k + order <= kMaxOrder; ++k) recent[k] -= recent[k + 1];
      bits[order] += std::bit_width(zigzag(recent[0]));
    }
  }
  return static_cast<uint8_t>(std::ranges::min_element(bits) - bits.begin());
}

uint64_t union_of_bits(std::span<const uint64_t> words) {
  uint64_t bits = 0;
  for (const uint64_t word : words) bits |= word;
  return bits;
}

template <size_t kWidth>
void join_planes(const uint8_t* __restrict planes, uint64_t* __restrict words, size_t count) {
  using Narrow = std::conditional_t<kWidth <= 4, uint32_t, uint64_t>;
  for (size_t i = 0; i < count; ++i) {
    Narrow word = 0;
    for (size_t plane = 0; plane != kWidth; ++plane)
      word |= Narrow{planes[plane * count + i]} << (8 * plane);
    words[i] = word;
  }
}

constexpr std::array kPlaneJoiners{join_planes<0>, join_planes<1>, join_planes<2>,
                                   join_planes<3>, join_planes<4>, join_planes<5>,
                                   join_planes<6>, join_planes<7>, join_planes<8>};

// Undoes a Transform in one pass, with a running sum for each order of difference.
template <size_t kOrder>
void restore(std::span<uint64_t> words, unsigned shift, uint64_t base) {
  std::array<uint64_t, kOrder + 1> sums{};
  const auto add = [&](size_t order, uint64_t difference) {
    sums[order] = difference;
    for (; order > 0; --order) sums[order - 1] += sums[order];
    return (sums[0] << shift) + base;
  };
  for (size_t i = 0; i != kOrder; ++i) words[i] = add(i, words[i]);
  for (uint64_t& word : words.subspan(kOrder))
    word = add(kOrder, kOrder > 0 ? unzigzag(word) : word);
}

constexpr std::array kRestorers{restore<0>, restore<1>, restore<2>, restore<3>};

}  // namespace

Packer::Packer() : context_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (!context_) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_windowLog, 16);
}

void Packer::add_bytes(std::string_view bytes) { pending_ += bytes; }

void Packer::add_column(std::span<const uint64_t> words) {
  if (words.empty()) return;
  if (std::ranges::equal(words.first(words.size() - 1), words.subspan(1))) {
    pending_ += bytes_of(Transform{0, 0, 0});
    pending_ += bytes_of(words[0]);
    return;
  }
  const uint64_t base = std::ranges::min(words);
  residuals_.assign(words.begin(), words.end());
  for (uint64_t& word : residuals_) word -= base;
  const auto shift = static_cast<uint8_t>(std::countr_zero(union_of_bits(residuals_)) % 64);
  for (uint64_t& word : residuals_) word >>= shift;

  const uint8_t order = cheapest_order(residuals_);
  for (size_t pass = 1; pass <= order; ++pass) {
    for (size_t i = residuals_.size() - 1; i >= pass; --i) residuals_[i] -= residuals_[i - 1];
  }
  const std::span<uint64_t> rest = std::span(residuals_).subspan(order);
  if (order > 0) std::ranges::transform(rest, rest.begin(), zigzag);
  const auto width = static_cast<uint8_t>((std::bit_width(union_of_bits(rest)) + 7) / 8);

  pending_ += bytes_of(Transform{order, shift, width});
  pending_ += bytes_of(base);
  for (size_t i = 0; i < order; ++i) pending_ += bytes_of(residuals_[i]);
  for (size_t plane = 0; plane < width; ++plane) {
    pending_.resize(pending_.size() + rest.size());
    char* out = pending_.data() + pending_.size() - rest.size();
    for (const uint64_t word : rest) *out++ = static_cast<char>(word >> (8 * plane));
    if (rest.size() >= kMinRowsForOwnBlock) compress_pending(ZSTD_e_flush);
  }
}

void Packer::compress_pending(int directive) {
  unpacked_size_ += static_cast<uint32_t>(pending_.size());
  ZSTD_inBuffer in{pending_.data(), pending_.size(), 0};
  for (size_t left = 1; left != 0;) {
    const size_t used = packed_.size();
    packed_.resize(used + ZSTD_compressBound(in.size - in.pos) + 64);
    ZSTD_outBuffer out{packed_.data(), packed_.size(), used};
    left =
        ZSTD_compressStream2(context_.get(), &out, &in, static_cast<ZSTD_EndDirective>(directive));
    if (ZSTD_isError(left) != 0) fail("compression failed: {}", ZSTD_getErrorName(left));
    packed_.resize(out.pos);
  }
  pending_.clear();
}

std::string Packer::finish() {
  compress_pending(ZSTD_e_end);
  std::string result = std::string(bytes_of(unpacked_size_)) + packed_;
  packed_.clear();
  unpacked_size_ = 0;
  return result;
}

Unpacker::Unpacker(std::string_view packed) {
  const auto size = take<uint32_t>(packed);
  if (!size || *size > kMaxSegmentBytes) fail("packed data has no valid size");
  unpacked_.resize(*size);
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> kContext(
      ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (ZSTD_decompressDCtx(kContext.get(), unpacked_.data(), unpacked_.size(), packed.data(),
                          packed.size()) != unpacked_.size()) {
    fail("packed data does not decompress");
  }
}

std::string_view Unpacker::take_bytes(size_t count) {
  if (count > unpacked_.size() - position_) fail("packed data ends early");
  position_ += count;
  return std::string_view(unpacked_).substr(position_ - count, count);
}

Column Unpacker::take_column(size_t count) {
  if (count == 0) return {};
  const auto [order, shift, width] = load<Transform>(take_bytes(sizeof(Transform)).data());
  if (order > std::min(kMaxOrder, count) || shift >= 64 || width > 8) {
    fail("packed column has an invalid transform");
  }
  const auto base = load<uint64_t>(take_bytes(8).data());
  std::array<uint64_t, kMaxOrder> leading{};
  for (size_t i = 0; i < order; ++i) leading[i] = load<uint64_t>(take_bytes(8).data());
  const auto* planes = reinterpret_cast<const uint8_t*>(take_bytes(width * (count - order)).data());
  Column words(count, base);
  if (order == 0 && width == 0) return words;
  std::copy_n(leading.begin(), order, words.begin());
  kPlaneJoiners[width](planes, words.data() + order, count - order);
  kRestorers[order](words, shift, base);
  return words;
}

}  // namespace stepwatch::journal
