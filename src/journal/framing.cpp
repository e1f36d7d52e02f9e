#include "journal/framing.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/bytes.h"

namespace stepwatch::journal {

// Flattened, as the hash of a short record costs little more than a call.
[[gnu::hot, gnu::flatten]] Frame make_frame(RecordType type, std::string_view payload,
                                            size_t position) {
  const uint32_t descriptor =
      static_cast<uint32_t>(type) | static_cast<uint32_t>(payload.size() << 8);
  const uint64_t seed = uint64_t{position} << 32 | descriptor;
  return {descriptor,
          static_cast<uint32_t>(XXH3_64bits_withSeed(payload.data(), payload.size(), seed))};
}

std::optional<Record> Window::record_at(size_t position) const {
  if (position + sizeof(Frame) > end()) return std::nullopt;
  const auto frame = load<Frame>(from(position).data());
  const size_t size = frame.payload_size();
  if (frame.type() == RecordType{0} || size % 8 != 0 || size > kMaxPayloadBytes ||
      position + sizeof(Frame) + size > end()) {
    return std::nullopt;
  }
  const std::string_view payload = from(position).substr(sizeof(Frame), size);
  if (make_frame(frame.type(), payload, position).checksum != frame.checksum) return std::nullopt;
  return Record{frame.type(), payload};
}

std::optional<size_t> Window::find_record(size_t position) const {
  for (; position + sizeof(Frame) <= end(); position += 8) {
    if (bytes[position - start] != 0 && record_at(position)) return position;
  }
  return std::nullopt;
}

bool is_all_zero(std::string_view bytes) {
  return bytes.empty() ||
         (bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

}  // namespace stepwatch::journal
