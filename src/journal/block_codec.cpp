#include "journal/block_codec.h"

#include <map>

#include "base/bytes.h"
#include "base/error.h"

namespace stepwatch::journal {
namespace {

struct BlockHead {
  uint32_t records;
  uint32_t groups;
};

// Records of one type and size that are stored together.
struct GroupHead {
  uint32_t descriptor;
  uint32_t rows;
};

// Fewer rows than this are smaller as they are than as columns.
constexpr size_t kMinRowsForColumns = 4;

// Records that cite the same names have like values in like places.
uint64_t likeness(const Record& record) {
  const bool cites_names = record.type == RecordType::kPoints ||
                           record.type == RecordType::kSpanStart ||
                           record.type == RecordType::kSpan || record.type == RecordType::kNames;
  return cites_names && !record.payload.empty() ? load<uint64_t>(record.payload.data()) : 0;
}

uint32_t descriptor_of(const Record& record) {
  return static_cast<uint32_t>(record.type) | static_cast<uint32_t>(record.payload.size() << 8);
}

void pack_group(std::span<const Record* const> rows, Packer& packer) {
  packer.add_bytes(
      bytes_of(GroupHead{descriptor_of(*rows[0]), static_cast<uint32_t>(rows.size())}));
  if (rows.size() < kMinRowsForColumns) {
    for (const Record* row : rows) packer.add_bytes(row->payload);
    return;
  }
  Column column(rows.size());
  for (size_t at = 0; at < rows[0]->payload.size(); at += 8) {
    for (size_t i = 0; i < rows.size(); ++i) column[i] = load<uint64_t>(&rows[i]->payload[at]);
    packer.add_column(column);
  }
}

struct UnpackedGroup {
  Frame frame;
  size_t rows_left;
  std::string payloads;
};

UnpackedGroup unpack_group(Unpacker& unpacker, size_t& bytes_left) {
  const auto head = load<GroupHead>(unpacker.take_bytes(sizeof(GroupHead)).data());
  UnpackedGroup group{{head.descriptor, 0}, head.rows, {}};
  const size_t size = group.frame.payload_size();
  const size_t framed_bytes = (sizeof(Frame) + size) * head.rows;
  if (size % 8 != 0 || framed_bytes > bytes_left) fail("a group is larger than its block");
  bytes_left -= framed_bytes;
  if (head.rows < kMinRowsForColumns) {
    group.payloads = unpacker.take_bytes(size * head.rows);
    return group;
  }
  group.payloads.resize(size * head.rows);
  for (size_t at = 0; at < size; at += 8) {
    const Column column = unpacker.take_column(head.rows);
    for (size_t i = 0; i < head.rows; ++i) {
      std::memcpy(&group.payloads[i * size + at], &column[i], 8);
    }
  }
  return group;
}

}  // namespace

std::string pack_records(std::span<const Record> records, Packer& packer) {
  std::map<std::pair<uint32_t, uint64_t>, size_t> group_of;
  std::vector<std::vector<const Record*>> groups;
  Column sequence;
  for (const Record& record : records) {
    const auto [entry, added] =
        group_of.try_emplace({descriptor_of(record), likeness(record)}, groups.size());
    if (added) groups.emplace_back();
    groups[entry->second].push_back(&record);
    sequence.push_back(entry->second);
  }
  packer.add_bytes(bytes_of(
      BlockHead{static_cast<uint32_t>(records.size()), static_cast<uint32_t>(groups.size())}));
  packer.add_column(sequence);
  for (const auto& rows : groups) pack_group(rows, packer);
  return packer.finish();
}

void unpack_records(std::string_view packed, size_t position, std::span<char> raw) {
  Unpacker unpacker(packed);
  const auto head = load<BlockHead>(unpacker.take_bytes(sizeof(BlockHead)).data());
  if (head.records > raw.size() / sizeof(Frame) || head.groups > head.records) {
    fail("a block counts more records than fit in it");
  }
  const Column sequence = unpacker.take_column(head.records);
  std::vector<UnpackedGroup> groups;
  groups.reserve(head.groups);
  size_t bytes_left = raw.size();
  for (size_t i = 0; i < head.groups; ++i) groups.push_back(unpack_group(unpacker, bytes_left));

  size_t at = 0;
  for (const uint64_t index : sequence) {
    if (index >= groups.size() || groups[index].rows_left == 0) fail("a block cites no group");
    UnpackedGroup& group = groups[index];
    const size_t size = group.frame.payload_size();
    const std::string_view payload =
        std::string_view(group.payloads)
            .substr(group.payloads.size() - group.rows_left * size, size);
    --group.rows_left;
    const Frame frame = make_frame(group.frame.type(), payload, position + at);
    std::memcpy(raw.data() + at, &frame, sizeof frame);
    payload.copy(raw.data() + at + sizeof frame, size);
    at += sizeof frame + size;
  }
  if (at != raw.size()) fail("a block's records do not fill it");
}

}  // namespace stepwatch::journal
