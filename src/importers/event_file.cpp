#include "importers/event_file.h"

#include <array>
#include <bit>
#include <boost/crc.hpp>
#include <cmath>
#include <map>

#include "base/bytes.h"
#include "base/error.h"
#include "importers/protobuf.h"

namespace stepwatch::importers {
namespace {

constexpr size_t kEventHeadBytes = 12;
constexpr size_t kChecksumBytes = 4;
constexpr size_t kWindowBytes = 1 << 20;
constexpr size_t kMaxEventBytes = 64 << 20;

// TensorFlow's DataType.
enum Type : int {
  kFloat = 1,
  kDouble = 2,
  kInt32 = 3,
  kInt64 = 9,
  kBool = 10,
  kBfloat16 = 14,
  kHalf = 19
};

uint32_t masked_checksum(std::string_view bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc32c;
  crc32c.process_bytes(bytes.data(), bytes.size());
  return std::rotr(static_cast<uint32_t>(crc32c.checksum()), 15) + 0xA282EAD8;
}

double from_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                      : exponent == 0 ? std::ldexp(fraction, -24)
                                      : std::ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

std::optional<double> number_of(int type, uint64_t bits) {
  switch (type) {
    case kFloat:
      return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case kDouble:
      return std::bit_cast<double>(bits);
    case kInt32:
      return static_cast<int32_t>(bits);
    case kInt64:
    case kBool:
      return static_cast<double>(static_cast<int64_t>(bits));
    case kBfloat16:
      return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16);
    case kHalf:
      return from_half(static_cast<uint16_t>(bits));
    default:
      return std::nullopt;
  }
}

// A TensorProto's one element, whether it is in the content, or in a list that may be packed.
std::optional<double> element_of(pbf_reader tensor) {
  int type = 0;
  uint64_t bits = 0;
  while (tensor.next()) {
    const uint32_t field = tensor.tag();
    const bool is_bytes = field >= 4 && field <= 6;
    const bool is_varints = field == 7 || field == 10 || field == 11 || field == 13;
    if (tensor.wire_type() == Wire::varint && (field == 1 || is_varints)) {
      const uint64_t number = tensor.get_uint64();
      field == 1 ? type = static_cast<int>(number) : bits = number;
    } else if (tensor.wire_type() == Wire::length_delimited && is_varints) {
      if (const auto list = tensor.get_packed_uint64(); !list.empty()) bits = list.front();
    } else if (tensor.wire_type() == Wire::length_delimited && is_bytes) {
      const auto bytes = tensor.get_view();
      if (bytes.size() > sizeof bits || (type == kFloat && bytes.size() > sizeof(float)))
        return std::nullopt;
      std::memcpy(&bits, bytes.data(), bytes.size());
    } else if (is_bytes && tensor.wire_type() != Wire::varint) {
      bits = tensor.wire_type() == Wire::fixed32 ? tensor.get_fixed32() : tensor.get_fixed64();
    } else {
      tensor.skip();
    }
  }
  return number_of(type, bits);
}

// Of a google.protobuf.Value, which has every number as a double.
Json setting_in(pbf_reader value) {
  while (value.next()) {
    if (value.tag_and_type() == tag_and_type(3U, Wire::length_delimited))
      return valid_utf8(value.get_string());
    if (value.tag_and_type() == tag_and_type(4U, Wire::varint)) return value.get_uint64() != 0;
    if (value.tag_and_type() == tag_and_type(2U, Wire::fixed64)) {
      const double number = value.get_double();
      return number == std::floor(number) && std::abs(number) < 9e15
                 ? Json(static_cast<int64_t>(number))
                 : json_number(number);
    }
    value.skip();
  }
  return {};
}

class EventDecoder {
 public:
  explicit EventDecoder(const EventVisitor& visitor) : visitor_(visitor) {}

  void decode(std::string_view record) {
    constexpr int kStart = 1;
    pbf_reader summary;
    bool restarts = false;
    step_ = 0;
    wall_time_ = 0;
    for (pbf_reader event(record.data(), record.size()); event.next();) {
      switch (event.tag_and_type()) {
        case tag_and_type(1U, Wire::fixed64):
          wall_time_ = event.get_double();
          break;
        case tag_and_type(2U, Wire::varint):
          step_ = event.get_int64();
          break;
        case tag_and_type(5U, Wire::length_delimited):
          summary = event.get_message();
          break;
        case tag_and_type(7U, Wire::length_delimited): {
          pbf_reader session_log = event.get_message();
          restarts = session_log.next(1, Wire::varint) && session_log.get_enum() == kStart;
          break;
        }
        default:
          event.skip();
      }
    }
    if (restarts) visitor_.on_restart(step_);
    while (summary.next(1, Wire::length_delimited)) decode_value(summary.get_message());
  }

 private:
  void decode_value(pbf_reader value) {
    std::string tag;
    std::string kind = "other";
    std::optional<double> number;
    std::optional<pbf_reader> tensor;
    pbf_reader plugin;
    while (value.next()) {
      switch (value.tag_and_type()) {
        case tag_and_type(1U, Wire::length_delimited):
          tag = value.get_string();
          break;
        case tag_and_type(2U, Wire::fixed32):
          number = value.get_float();
          break;
        case tag_and_type(8U, Wire::length_delimited):
          tensor = value.get_message();
          break;
        case tag_and_type(9U, Wire::length_delimited):
          plugin = message_in(value.get_message(), 1);
          kind = text_in(plugin, 1);
          break;
        default:
          if (value.tag() >= 4 && value.tag() <= 6)
            kind = std::array{"images", "histograms", "audio"}[value.tag() - 4];
          value.skip();
      }
    }
    if (kind == "hparams") return decode_settings(message_in(message_in(plugin, 2), 3));
    if (tensor) {
      // TensorBoard's writers name the plugin only with the first value of each tag.
      kind = plugins_.try_emplace(tag, kind.substr(0, 40)).first->second;
      if (kind == "scalars") number = element_of(*tensor);
    }
    number ? visitor_.on_scalar(tag, step_, wall_time_, *number)
           : visitor_.on_skipped("summaries of the kind " + kind);
  }

  void decode_settings(pbf_reader session_start) {
    while (session_start.next(1, Wire::length_delimited)) {
      const pbf_reader entry = session_start.get_message();
      visitor_.on_setting(valid_utf8(text_in(entry, 1)), setting_in(message_in(entry, 2)));
    }
  }

  const EventVisitor& visitor_;
  std::map<std::string, std::string> plugins_;
  int64_t step_ = 0;
  double wall_time_ = 0;
};

class Window {
 public:
  explicit Window(const File& file) : file_(file) {}

  // The result is shorter than asked for at the end of the file.
  std::string_view at(size_t offset, size_t count) {
    if (offset < start_ || offset + count > start_ + bytes_.size()) {
      bytes_.clear();
      file_.read_at(start_ = offset, std::max(count, kWindowBytes), bytes_);
    }
    return std::string_view(bytes_).substr(offset - start_, count);
  }

 private:
  const File& file_;
  size_t start_ = 0;
  std::string bytes_;
};

}  // namespace

void read_event_file(const File& file, const EventVisitor& visitor) {
  const size_t size = file.size();
  Window window(file);
  EventDecoder decoder(visitor);
  size_t offset = 0;
  bool in_damage = false;
  while (offset + kEventHeadBytes <= size) {
    const std::string_view head = window.at(offset, kEventHeadBytes);
    if (head.size() < kEventHeadBytes) break;
    if (masked_checksum(head.substr(0, 8)) != load<uint32_t>(&head[8])) {
      if (offset == 0) fail("{}: this is not a TensorBoard event file", file.path().string());
      if (!std::exchange(in_damage, true)) visitor.on_skipped("damaged records");
      ++offset;
      continue;
    }
    in_damage = false;
    const auto length = load<uint64_t>(head.data());
    if (length > size || offset + kEventHeadBytes + length + kChecksumBytes > size) break;
    if (length > kMaxEventBytes) {
      visitor.on_skipped("records over 64 MiB");
    } else if (const std::string_view rest =
                   window.at(offset + kEventHeadBytes, length + kChecksumBytes);
               rest.size() < length + kChecksumBytes ||
               masked_checksum(rest.substr(0, length)) != load<uint32_t>(&rest[length])) {
      visitor.on_skipped("damaged records");
    } else {
      try {
        decoder.decode(rest.substr(0, length));
      } catch (const protozero::exception&) {
        visitor.on_skipped("damaged records");
      }
    }
    visitor.on_progress(offset += kEventHeadBytes + length + kChecksumBytes);
  }
  if (offset < size && !in_damage) visitor.on_skipped("last records that were cut short");
}

}  // namespace stepwatch::importers
