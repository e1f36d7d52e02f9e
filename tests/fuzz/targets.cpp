#include "fuzz/targets.h"

#include <fcntl.h>

#include <bit>
#include <boost/crc.hpp>

#include "api/questions.h"
#include "api/runs.h"
#include "base/bytes.h"
#include "importers/event_file.h"
#include "ingest/receiver.h"
#include "journal/block_codec.h"
#include "journal/layout.h"
#include "journal/reader.h"
#include "journal/sealing.h"
#include "sql/sandbox.h"
#include "support/files.h"

namespace stepwatch::test {
namespace {

using journal::Frame;

// Checksums would stop nearly every mutation at the door.
std::string with_valid_frames(std::string bytes) {
  for (size_t at = sizeof(journal::Preamble); at + sizeof(Frame) <= bytes.size();) {
    const auto frame = load<Frame>(&bytes[at]);
    const auto payload = std::string_view(bytes).substr(at + sizeof frame, frame.payload_size());
    if (frame.descriptor != 0 && payload.size() == frame.payload_size() &&
        payload.size() % 8 == 0) {
      const Frame valid = journal::make_frame(frame.type(), payload, at);
      bytes.replace(at, sizeof valid, bytes_of(valid));
      at += payload.size();
    }
    at += sizeof frame;
  }
  return bytes;
}

std::string with_valid_crcs(std::string bytes) {
  const auto append_crc = [&](size_t at, size_t count) {
    boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
    crc.process_bytes(&bytes[at], count);
    const uint32_t masked = std::rotr(static_cast<uint32_t>(crc.checksum()), 15) + 0xA282EAD8;
    bytes.replace(at + count, sizeof masked, bytes_of(masked));
  };
  for (size_t at = 0; at + 16 <= bytes.size();) {
    append_crc(at, 8);
    const auto length = load<uint64_t>(&bytes[at]);
    if (length > bytes.size() - at - 16) break;
    append_crc(at + 12, length);
    at += length + 16;
  }
  return bytes;
}

void write_segment(const fs::path& journal, std::string_view bytes) {
  const bool is_sealed = bytes.starts_with(bytes_of(journal::kSealedMagic));
  write_file((is_sealed ? journal::sealed_path : journal::raw_path)(journal, 0), bytes);
}

std::string records_in(const fs::path& journal) {
  std::string payloads;
  journal::Offset offset;
  journal::read_journal(journal, offset, journal::WriterState::kGone,
                        {.on_record = [&](auto& record) { payloads += record.payload; }});
  return payloads;
}

// A raw or sealed segment, whose records sealing must not change; or else a block of columns.
void fuzz_journal(std::string_view bytes) {
  for (const std::string& segment : {std::string(bytes), with_valid_frames(std::string(bytes))}) {
    const TemporaryFolder folder;
    write_segment(folder.path(), segment);
    allow_refusal([&] {
      const std::string before = records_in(folder.path());
      journal::seal_abandoned(folder.path());
      if (records_in(folder.path()) != before) throw std::logic_error("sealing changed a record");
    });
  }
  std::string raw(8 * take<uint8_t>(bytes).value_or(0), '\0');
  journal::Packer packer;
  packer.add_bytes(bytes);
  allow_refusal([&] { journal::unpack_records(packer.finish(), 0, raw); });
}

// A segment with any records in it, indexed and asked every question.
void fuzz_run(std::string_view bytes) {
  const TemporaryFolder folder;
  const fs::path run = journal::runs_folder(folder.path()) / journal::run_folder_name("p", "r");
  write_segment(run / "rank0-0", with_valid_frames(std::string(bytes)));
  api::Runs runs({folder.path()});
  allow_refusal([&] {
    runs.with_all([](store::Store& store) {
      api::Parameters parameters;
      parameters["key"] = "loss";
      parameters["rank"] = parameters["step"] = "1";
      for (const store::RunEntry& entry : store.runs()) {
        const model::RunView view = model::load_run(store, entry);
        for (const auto& report : api::reports())
          allow_refusal([&] { report.second(store, view, parameters); });
        for (const auto& table : api::tables())
          allow_refusal([&] { table.second(store, view, parameters); });
      }
      for (const std::string view : {"runs", "all_metrics", "config", "events", "run_facts"})
        sql::run_in_sandbox(store, {"SELECT * FROM " + view});
    });
  });
}

// The body of an ingest request, which may write only under runs/, and may come twice.
void fuzz_ingest(std::string_view bytes) {
  const TemporaryFolder folder;
  allow_refusal([&] {
    const journal::Shipment shipment = journal::decode_shipment(bytes);
    for (int times = 0; times < 2; ++times)
      ingest::receive(folder.path(), shipment, ingest::Sync::kFinalSegments);
  });
  for (const std::string& name : list_folder(folder.path())) {
    if (name != "runs") throw std::logic_error("a shipment made " + name);
  }
}

void fuzz_event_file(std::string_view bytes) {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "events";
  const auto ignore = [](auto&&...) {};
  for (const std::string& file : {std::string(bytes), with_valid_crcs(std::string(bytes))}) {
    write_file(path, file);
    allow_refusal([&] {
      importers::read_event_file(File(path, O_RDONLY), {ignore, ignore, ignore, ignore, ignore});
    });
  }
}

}  // namespace

const std::map<std::string, void (*)(std::string_view)>& fuzz_targets() {
  static const std::map<std::string, void (*)(std::string_view)> kTargets{
      {"journal", fuzz_journal}, {"run", fuzz_run},
      {"ingest", fuzz_ingest},   {"event_file", fuzz_event_file},
      {"wandb", fuzz_wandb},     {"import", fuzz_import},
      {"text", fuzz_text}};
  return kTargets;
}

}  // namespace stepwatch::test
