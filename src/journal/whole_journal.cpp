#include "journal/whole_journal.h"

#include "journal/sealing.h"

namespace stepwatch::journal {
namespace {

// Segments are filled in memory and reach the disk sealed.
class MemorySupply final : public SegmentSupply {
 public:
  explicit MemorySupply(fs::path journal) : journal_(std::move(journal)) {}

  std::unique_ptr<Segment> next() override { return std::make_unique<Buffer>(created_++); }

  void retire(std::unique_ptr<Segment> segment, size_t used_bytes) override {
    write_sealed(journal_, segment->number(), {segment->memory(), used_bytes});
  }

 private:
  class Buffer final : public Segment {
   public:
    using Segment::Segment;

    char* memory() override { return bytes_.get(); }
    bool write(size_t /*position*/, std::string_view /*bytes*/) override { return false; }

   private:
    // Only the part that the writer fills is ever read.
    std::unique_ptr<char[]> bytes_ = std::make_unique_for_overwrite<char[]>(kSegmentBytes);
  };

  fs::path journal_;
  uint32_t created_ = 0;
};

}  // namespace

void write_whole_journal(const fs::path& run_folder, const Header& header,
                         const std::function<void(Writer&)>& fill) {
  const fs::path folder = run_folder / header.folder_name();
  create_folders_in(run_folder.parent_path().parent_path(), run_folder);
  fs::create_directory(folder);
  MemorySupply supply(folder);
  Writer writer(encode(header), supply);
  fill(writer);
  writer.close();
}

}  // namespace stepwatch::journal
