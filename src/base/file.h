#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stepwatch {

namespace fs = std::filesystem;

// A job may close descriptors that it did not open, and the numbers then go to files of its own.
// From this call on, each new Descriptor remembers its file and lets go of a number that has
// another.
void guard_descriptors();

// Tells a descriptor's file from any other. 0 if it is not open. Safe in a signal handler.
uint64_t file_behind(int descriptor);

// Closes a descriptor, if it is one.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept
      : number_(std::exchange(other.number_, -1)), file_(other.file_) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(file_, other.file_);
    return *this;
  }
  ~Descriptor();

  // -1 if the job has closed it.
  int get() const { return file_ == 0 || file_ == file_behind(number_) ? number_ : -1; }
  int release() { return std::exchange(number_, -1); }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
  uint64_t file_ = 0;  // 0 where descriptors are not guarded
};

// An open file. Failures throw std::system_error naming the path.
class File {
 public:
  File(fs::path path, int flags);
  // Nothing if the file does not exist.
  static std::optional<File> open_existing(const fs::path& path);

  int descriptor() const { return descriptor_.get(); }
  const fs::path& path() const { return path_; }
  size_t size() const;

  // Appends up to `count` bytes to `out`, fewer only at the end of the file. Returns how many.
  size_t read_at(size_t offset, size_t count, std::string& out) const;
  void write_at(size_t offset, std::string_view bytes) const;
  void sync() const;

 private:
  fs::path path_;
  Descriptor descriptor_;
};

// A file that appears under its name whole and durable, or not at all.
class AtomicFile {
 public:
  explicit AtomicFile(fs::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  size_t size() const { return size_; }
  void append(std::string_view bytes);
  void commit();

 private:
  fs::path path_;
  File draft_;
  size_t size_ = 0;
  bool committed_ = false;
};

// Makes `root` and the folders from there down to `folder`. Where a team may write to `root`, those
// below it get its group and permissions, whatever the umask.
void create_folders_in(const fs::path& root, const fs::path& folder);

// Makes the names in the folder outlast a power loss.
void sync_folder(const fs::path& folder);

// Opens a user's file to read. Refuses what is no plain file, or is larger than this.
File open_input(const fs::path& path, size_t most_bytes);

// For files of /proc and /sys, where absence is normal. Reads 1 MiB at most.
std::optional<std::string> read_small_file(const fs::path& path);

// 0 if it does not exist.
int64_t modified_unix_ns(const fs::path& path);

// Sorted names; none if the folder does not exist.
std::vector<std::string> list_folder(const fs::path& folder);

// Whether nobody has the permission to write, which the kernel would not hold against root.
bool is_marked_read_only(const fs::path& path);

enum class Filesystem {
  kInPlace,      // local, and space once reserved can always be written
  kCopyOnWrite,  // local, without that guarantee
  kNetwork,
};

// Of `path`, or of its nearest ancestor that exists.
Filesystem filesystem_of(const fs::path& path);

// Whether the folder is in an overlay, which is what a container's own files are kept in.
bool vanishes_with_container(const fs::path& folder);

// A folder on a local disk that is this user's alone, under TMPDIR or /var/tmp. For clusters,
// where the home folder is on the network too.
std::optional<fs::path> private_local_folder();

// 32 hexadecimal digits.
std::string random_id();

}  // namespace stepwatch
