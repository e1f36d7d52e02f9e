#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stepwatch {

namespace fs = std::filesystem;

// An open file. Failures throw std::system_error naming the path.
class File {
 public:
  File(fs::path path, int flags);
  // Nothing if the file does not exist.
  static std::optional<File> open_existing(const fs::path& path);

  File(File&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept;
  ~File();

  int descriptor() const { return descriptor_; }
  const fs::path& path() const { return path_; }
  size_t size() const;

  // Appends up to `count` bytes to `out`, fewer only at the end of the file. Returns how many.
  size_t read_at(size_t offset, size_t count, std::string& out) const;
  void write_at(size_t offset, std::string_view bytes) const;
  void sync() const;

 private:
  fs::path path_;
  int descriptor_;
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

// For files of /proc and /sys, where absence is normal. Reads 1 MiB at most.
std::optional<std::string> read_small_file(const fs::path& path);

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

// 32 hexadecimal digits.
std::string random_id();

}  // namespace stepwatch
