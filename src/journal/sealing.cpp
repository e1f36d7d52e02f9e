#include "journal/sealing.h"

#include <algorithm>

#include "base/bytes.h"
#include "journal/block_codec.h"
#include "journal/joined.h"
#include "journal/layout.h"

namespace stepwatch::journal {
namespace {

constexpr size_t kMinBlockBytes = 2 << 10;
constexpr size_t kMaxBlockBytes = 256 << 10;
// Damage costs a block, so even a short segment is cut into several.
constexpr size_t kMinBlocks = 8;

class BlockWriter {
 public:
  BlockWriter(const fs::path& path, uint32_t segment, size_t segment_size)
      : file_(path), segment_size_(segment_size) {
    file_.append(bytes_of(Preamble{kSealedMagic, kFormatVersion, segment}));
  }

  void add_bytes(const Window& raw, size_t first, size_t last) {
    packer_.add_bytes(raw.between(first, last));
    add(Codec::kZstd, first, last, packer_.finish());
  }

  void add_records(std::span<const Record> records, size_t first, size_t last) {
    add(Codec::kColumns, first, last, pack_records(records, packer_));
  }

  void commit() { file_.commit(); }

 private:
  void add(Codec codec, size_t first, size_t last, std::string_view packed) {
    std::string payload(bytes_of(
        SealedBlockHead{codec, static_cast<uint32_t>(packed.size()), static_cast<uint32_t>(first),
                        static_cast<uint32_t>(last - first), segment_size_}));
    payload += packed;
    payload.resize(round_up_to_word(payload.size()));
    const Frame frame = make_frame(RecordType::kSealedBlock, payload, file_.size());
    file_.append(payload.insert(0, bytes_of(frame)));
  }

  AtomicFile file_;
  Packer packer_;
  size_t segment_size_;
};

// Records can end in zeros, so the used part reaches to the end of the last record at least.
size_t used_size(std::string_view raw) {
  const size_t nonzero = raw.find_last_not_of('\0') + 1;
  const Window window{raw.substr(0, std::min(raw.size(), nonzero + kMaxPayloadBytes))};
  size_t position = 0;
  while (position < nonzero) {
    const auto record = window.record_at(position);
    position += record ? record->framed_size() : 8;
  }
  return std::min(position, raw.size());
}

void decode_block(std::string_view payload, const fs::path& path, std::string& raw) {
  const auto head = take<SealedBlockHead>(payload);
  if (!head || head->segment_size > kMaxSegmentBytes || head->packed_size > payload.size() ||
      uint64_t{head->raw_offset} + head->raw_size > head->segment_size) {
    return;
  }
  if (head->codec != Codec::kZstd && head->codec != Codec::kColumns) {
    throw NewerFormat(fmt::format("{} is sealed with codec {}, which this stepwatch does not know",
                                  path.string(), static_cast<uint32_t>(head->codec)));
  }
  raw.resize(std::max<size_t>(raw.size(), head->segment_size), '\xFF');
  const std::span<char> out = std::span(raw).subspan(head->raw_offset, head->raw_size);
  const std::string_view packed = payload.substr(0, head->packed_size);
  try {
    if (head->codec == Codec::kColumns) {
      unpack_records(packed, head->raw_offset, out);
    } else {
      Unpacker(packed).take_bytes(out.size()).copy(out.data(), out.size());
    }
  } catch (const Error&) {
    std::ranges::fill(out, '\xFF');
  }
}

}  // namespace

void refuse_newer_version(std::string_view bytes, const fs::path& path) {
  const auto preamble = take<Preamble>(bytes);
  if (preamble &&
      (preamble->magic == kRawMagic || preamble->magic == kSealedMagic ||
       preamble->magic == kJoinedMagic) &&
      preamble->version > kFormatVersion) {
    throw NewerFormat(fmt::format(
        "{} has journal format version {}, and this stepwatch reads up to version {}: upgrade it",
        path.string(), preamble->version, kFormatVersion));
  }
}

void write_sealed(const fs::path& journal, uint32_t segment, std::string_view raw) {
  const Window window{raw};
  const size_t block_bytes = std::clamp(raw.size() / kMinBlocks, kMinBlockBytes, kMaxBlockBytes);
  BlockWriter writer(sealed_path(journal, segment), segment, raw.size());
  std::vector<Record> records;
  for (size_t position = 0; position < raw.size();) {
    const size_t first = position;
    records.clear();
    while (position - first < block_bytes) {
      const auto record = window.record_at(position);
      if (!record) break;
      records.push_back(*record);
      position += record->framed_size();
      // The header gets a block to itself, apart from its spare copy.
      if (record->type == RecordType::kHeader && first <= sizeof(Preamble)) break;
    }
    if (records.empty()) {
      position = std::min(window.find_record(first).value_or(raw.size()), first + kMaxBlockBytes);
      writer.add_bytes(window, first, position);
    } else {
      writer.add_records(records, first, position);
    }
  }
  writer.commit();
}

void seal_segment(const fs::path& journal, uint32_t segment, const SealingWitness& witness) {
  const auto file = File::open_existing(raw_path(journal, segment));
  if (!file) return;
  if (file->size() > kMaxSegmentBytes) fail("{} is too large for a segment", file->path().string());
  std::string raw;
  file->read_at(0, file->size(), raw);
  refuse_newer_version(raw, file->path());
  raw.resize(used_size(raw));
  if (witness) witness(raw);
  // An empty segment is sealed too, so that readers do not take it for a missing one.
  if (raw.empty()) raw = bytes_of(Preamble{kRawMagic, kFormatVersion, segment});
  if (is_sealed(journal, segment)) {
    sync_folder(journal);  // the try that made it may have failed here
  } else {
    write_sealed(journal, segment, raw);
  }
  fs::remove(file->path());
}

void seal_abandoned(const fs::path& journal) {
  bool trailing = true;
  const std::vector<uint32_t> segments = list_segments(journal);
  for (auto segment = segments.rbegin(); segment != segments.rend(); ++segment) {
    const auto file = File::open_existing(raw_path(journal, *segment));
    std::string raw;
    if (file && trailing) file->read_at(0, std::min(file->size(), kMaxSegmentBytes), raw);
    trailing = trailing && file && is_all_zero(raw);
    if (trailing) {
      fs::remove(file->path());
    } else if (file) {
      seal_segment(journal, *segment);
    }
  }
}

bool is_fully_sealed(const fs::path& journal) {
  const std::vector<std::string> names = list_folder(journal);
  return !names.empty() && std::ranges::all_of(names, [](const std::string& name) {
    return name.ends_with(".sealed") || name.ends_with(".joined") || name.starts_with('.');
  });
}

std::string unseal(const File& file) {
  std::string sealed;
  file.read_at(0, std::min(file.size(), kMaxSealedBytes), sealed);
  return unseal(sealed, file.path());
}

std::string unseal(std::string_view sealed, const fs::path& path) {
  refuse_newer_version(sealed, path);
  const Window window{sealed};
  std::string raw;
  for (auto position = window.find_record(sizeof(Preamble)); position;) {
    const Record block = *window.record_at(*position);
    if (block.type == RecordType::kSealedBlock) decode_block(block.payload, path, raw);
    position = window.find_record(*position + block.framed_size());
  }
  if (raw.empty()) raw.assign(sizeof(Preamble) + sizeof(Frame), '\xFF');
  return raw;
}

}  // namespace stepwatch::journal
