#include "importers/staged_run.h"

#include <fcntl.h>

#include "base/json.h"
#include "journal/layout.h"
#include "journal/reader.h"
#include "journal/sealing.h"

namespace stepwatch::importers {
namespace {

// Segments are filled in memory and reach the disk sealed.
class MemorySupply final : public journal::SegmentSupply {
 public:
  explicit MemorySupply(fs::path journal) : journal_(std::move(journal)) {}

  std::unique_ptr<journal::Segment> next() override { return std::make_unique<Buffer>(created_++); }

  void retire(std::unique_ptr<journal::Segment> segment, size_t used_bytes) override {
    journal::write_sealed(journal_, segment->number(), {segment->memory(), used_bytes});
  }

 private:
  class Buffer final : public journal::Segment {
   public:
    using Segment::Segment;

    char* memory() override { return bytes_.get(); }
    bool write(size_t /*position*/, std::string_view /*bytes*/) override { return false; }

   private:
    // Only the part that the writer fills is ever read.
    std::unique_ptr<char[]> bytes_ = std::make_unique_for_overwrite<char[]>(journal::kSegmentBytes);
  };

  fs::path journal_;
  uint32_t created_ = 0;
};

std::string checked(std::string_view what, std::string_view name) {
  if (name.empty() || name.size() > journal::kMaxNameBytes) {
    fail("a {} has 1 to {} bytes", what, journal::kMaxNameBytes);
  }
  return valid_utf8(name);
}

}  // namespace

StagedRun::StagedRun(const fs::path& directory, std::string_view project, std::string_view name,
                     std::string source_digest)
    : project_(checked("project's name", project)),
      name_(checked("run's name", name)),
      source_digest_(std::move(source_digest)),
      target_(journal::runs_folder(directory) / journal::run_folder_name(project_, name_)),
      staged_(journal::staging_folder(directory) / random_id()) {}

StagedRun::~StagedRun() {
  std::error_code ignored;
  fs::remove_all(staged_, ignored);
}

bool StagedRun::is_already_imported() const {
  const std::vector<std::string> journals = journal::list_journals(target_);
  if (journals.empty()) return false;
  const auto header = journal::read_header(target_ / journals.front());
  if (header && header->source == source_digest_) return true;
  fail("run '{}/{}' exists and has other data; choose another --name, or `stepwatch rm` it first",
       project_, name_);
}

journal::Header StagedRun::new_header() const {
  journal::Header header = journal::new_header(project_, name_);
  header.writer = journal::kImportWriter;
  header.source = source_digest_;
  return header;
}

void StagedRun::write_journal(const journal::Header& header,
                              const std::function<void(journal::Writer&)>& fill) {
  const fs::path folder = staged_ / header.folder_name();
  fs::create_directories(folder);
  MemorySupply supply(folder);
  journal::Writer writer(journal::encode(header), supply);
  fill(writer);
  writer.close();
}

void StagedRun::publish() {
  sync_folder(staged_);
  fs::create_directories(target_.parent_path());
  std::error_code error;
  fs::rename(staged_, target_, error);
  // Another import of the same file may have been quicker.
  if (error && !is_already_imported()) throw std::system_error(error, target_.string());
}

}  // namespace stepwatch::importers
