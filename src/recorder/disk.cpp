#include "recorder/disk.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <system_error>

#include "journal/layout.h"
#include "journal/sealing.h"

namespace stepwatch::recorder {
namespace {

using journal::kSegmentBytes;

class MappedSegment final : public journal::Segment {
 public:
  MappedSegment(const File& file, uint32_t number, Pace pace) : Segment(number) {
    if (TEMP_FAILURE_RETRY(::fallocate(file.descriptor(), 0, 0, kSegmentBytes)) != 0) {
      throw std::system_error(errno, std::generic_category(), file.path().string());
    }
    void* memory =
        ::mmap(nullptr, kSegmentBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
    if (memory == MAP_FAILED) {
      throw std::system_error(errno, std::generic_category(), file.path().string());
    }
    memory_ = static_cast<char*>(memory);
    ::madvise(memory_, kSegmentBytes, MADV_DONTFORK);
    // One huge page is quicker to prepare, but is written back whole each time it is touched.
    if (pace == Pace::kBurst) ::madvise(memory_, kSegmentBytes, MADV_HUGEPAGE);
    prefault(memory_, kSegmentBytes);
  }

  ~MappedSegment() override { ::munmap(memory_, kSegmentBytes); }

  char* memory() override { return memory_; }
  bool write(size_t /*position*/, std::string_view /*bytes*/) override { return false; }

 private:
  char* memory_;
};

class UnmappedSegment final : public journal::Segment {
 public:
  UnmappedSegment(File file, uint32_t number) : Segment(number), file_(std::move(file)) {
    // On a full disk an empty file can still be made; a block of data cannot.
    file_.write_at(0, std::string(4096, '\0'));
  }

  char* memory() override { return nullptr; }

  bool write(size_t position, std::string_view bytes) override {
    return TEMP_FAILURE_RETRY(::pwrite(file_.descriptor(), bytes.data(), bytes.size(),
                                       static_cast<off_t>(position))) == std::ssize(bytes);
  }

 private:
  File file_;
};

template <typename Kind, typename... Options>
std::unique_ptr<journal::Segment> create(const fs::path& journal, uint32_t number,
                                         Options... options) {
  fs::create_directories(journal);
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

  void seal_segment(const fs::path& journal, uint32_t number) override {
    journal::seal_segment(journal, number);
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
