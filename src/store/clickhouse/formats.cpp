#include "store/clickhouse/formats.h"

#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>

#include "store/store.h"

namespace stepwatch::store::clickhouse {

void RowWriter::add_count(size_t count) { protozero::add_varint_to_buffer(&bytes_, count); }

std::string RowReader::text() {
  size_t size = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(*advance(1));
    size |= size_t{byte & 0x7fU} << shift;
    if (byte < 0x80) break;
  }
  return {advance(size), size};
}

const char* RowReader::advance(size_t size) {
  if (size > bytes_.size() - at_) throw Unavailable("a reply from ClickHouse is cut short");
  return &bytes_[std::exchange(at_, at_ + size)];
}

std::string literal(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) {
    const bool is_plain = c != '\'' && c != '\\' && static_cast<unsigned char>(c) >= ' ';
    quoted += is_plain ? std::string(1, c) : fmt::format("\\x{:02x}", c);
  }
  return quoted + "'";
}

}  // namespace stepwatch::store::clickhouse
