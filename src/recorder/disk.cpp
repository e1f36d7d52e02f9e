#include "recorder/disk.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <system_error>

#include "journal/layout.h"
#include "journal/sealing.h"
#include "recorder/guarded_mapping.h"

namespace stepwatch::recorder {
namespace {

using journal::kSegmentBytes;

class SegmentInFile : public journal::Segment {
 public:
  SegmentInFile(fs::path path, uint32_t number) : Segment(number), path_(std::move(path)) {}

  bool is_deleted() const final { return ::access(path_.c_str(), F_OK) != 0 && errno == ENOENT; }

  void put_back(size_t size) final {
    if (!is_deleted()) return;
    journal::create_journal_folder(path_.parent_path());
    AtomicFile file(path_);
    file.append(read(0, size).value_or(""));
    file.commit();
  }

 protected:
  // The rest of a cut file's last page can still be written through a mapping, and is then lost.
  size_t size_on_disk() const {
    std::error_code deleted;
    return fs::file_size(path_, deleted);  // the largest number, in that case
  }

 private:
  fs::path path_;
};

class MappedSegment final : public SegmentInFile {
 public:
  MappedSegment(const File& file, uint32_t number, Pace pace)
      : SegmentInFile(file.path(), number), mapping_(with_room(file), kSegmentBytes) {
    // One huge page is quicker to prepare, but is written back whole each time it is touched.
    if (pace == Pace::kBurst) ::madvise(memory(), kSegmentBytes, MADV_HUGEPAGE);
    prefault(memory(), kSegmentBytes);
  }

  char* memory() override { return mapping_.memory(); }
  bool write(size_t /*position*/, std::string_view /*bytes*/) override { return false; }

  std::optional<std::string> read(size_t position, size_t size) override {
    std::string bytes(memory() + position, size);
    // This is asked afterwards, as the copying may be what finds the file cut.
    bytes.resize(
        std::clamp(std::min(mapping_.shared_size(), size_on_disk()), position, position + size) -
        position);
    return bytes;
  }

 private:
  static const File& with_room(File&&) = delete;
  static const File& with_room(const File& file) {
    if (TEMP_FAILURE_RETRY(::fallocate(file.descriptor(), 0, 0, kSegmentBytes)) != 0)
      throw std::system_error(errno, std::generic_category(), file.path().string());
    return file;
  }

  GuardedMapping mapping_;
};

class UnmappedSegment final : public SegmentInFile {
 public:
  UnmappedSegment(File file, uint32_t number)
      : SegmentInFile(file.path(), number), file_(std::move(file)) {
    // On a full disk an empty file can still be made; a block of data cannot.
    file_.write_at(0, std::string(4096, '\0'));
  }

  char* memory() override { return nullptr; }

  bool write(size_t position, std::string_view bytes) override {
    return TEMP_FAILURE_RETRY(::pwrite(descriptor(), bytes.data(), bytes.size(),
                                       static_cast<off_t>(position))) == std::ssize(bytes);
  }

  std::optional<std::string> read(size_t position, size_t size) override {
    std::string bytes(size, '\0');
    const ssize_t got =
        TEMP_FAILURE_RETRY(::pread(descriptor(), bytes.data(), size, static_cast<off_t>(position)));
    return got < 0 ? std::nullopt : std::optional(bytes.substr(0, got));
  }

 private:
  // Opens the file again if the job has closed it. -1 if that fails.
  int descriptor() try {
    if (const int number = file_.descriptor(); number >= 0) return number;
    file_ = File(file_.path(), O_RDWR);
    return file_.descriptor();
  } catch (const std::system_error&) {
    return -1;
  }

  File file_;
};

template <typename Kind, typename... Options>
std::unique_ptr<journal::Segment> create(const fs::path& journal, uint32_t number,
                                         Options... options) {
  journal::create_journal_folder(journal);
  const fs::path path = journal::raw_path(journal, number);
  try {
    return std::make_unique<Kind>(File(path, O_RDWR | O_CREAT | O_TRUNC), number, options...);
  } catch (const std::system_error&) {
    ::unlink(path.c_str());
    throw;
  }
}

class RealDisk final : public Disk {
 public:
  std::unique_ptr<journal::Segment> create_segment(const fs::path& journal, uint32_t number,
                                                   Pace pace) override {
    if (filesystem_of(journal) != Filesystem::kInPlace) {
      return create_unmapped_segment(journal, number);
    }
    try {
      return create_mapped_segment(journal, number, pace);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::operation_not_supported) throw;
      return create_unmapped_segment(journal, number);
    }
  }

  void seal_segment(const fs::path& journal, uint32_t number,
                    const journal::SealingWitness& witness) override {
    journal::seal_segment(journal, number, witness);
    journal::sync_way_to(journal);
  }
};

}  // namespace

std::shared_ptr<Disk> real_disk() { return std::make_shared<RealDisk>(); }

std::unique_ptr<journal::Segment> create_mapped_segment(const fs::path& journal, uint32_t number,
                                                        Pace pace) {
  return create<MappedSegment>(journal, number, pace);
}

std::unique_ptr<journal::Segment> create_unmapped_segment(const fs::path& journal,
                                                          uint32_t number) {
  return create<UnmappedSegment>(journal, number);
}

void prefault(char* page_aligned, size_t bytes) {
  // MADV_POPULATE_WRITE. Kernels before 5.14 refuse it, and the writer takes the faults itself.
  constexpr int kPopulateWrite = 23;
  ::madvise(page_aligned, bytes, kPopulateWrite);
}

}  // namespace stepwatch::recorder
