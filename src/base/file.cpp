#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <random>
#include <system_error>

#include "base/clock.h"
#include "base/text.h"

#include "base/error.h"

namespace stepwatch {
namespace {

[[noreturn]] void throw_errno(const fs::path& path) {
  throw std::system_error(errno, std::generic_category(), path.string());
}

std::atomic<bool> guards_descriptors{false};

}  // namespace

void guard_descriptors() { guards_descriptors = true; }

uint64_t file_behind(int descriptor) {
  const int saved_errno = errno;
  struct statx status{};
  const bool is_open =
      descriptor >= 0 &&
      ::statx(descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status) == 0;
  errno = saved_errno;
  const uint64_t device = uint64_t{status.stx_dev_major} << 52 | uint64_t{status.stx_dev_minor}
                                                                     << 40;
  return is_open ? status.stx_ino ^ device : 0;
}

Descriptor::Descriptor(int number)
    : number_(number), file_(guards_descriptors ? file_behind(number) : 0) {}

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (!descriptor_) throw_errno(path_);
}

std::optional<File> File::open_existing(const fs::path& path) {
  if (::access(path.c_str(), F_OK) != 0 && errno == ENOENT) return std::nullopt;
  try {
    return File(path, O_RDONLY);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::no_such_file_or_directory) return std::nullopt;
    throw;
  }
}

Descriptor::~Descriptor() {
  if (const int number = get(); number >= 0) ::close(number);
}

size_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor(), &status) != 0) throw_errno(path_);
  return static_cast<size_t>(status.st_size);
}

size_t File::read_at(size_t offset, size_t count, std::string& out) const {
  const size_t start = out.size();
  out.resize(start + count);
  size_t done = 0;
  while (done < count) {
    const ssize_t got = TEMP_FAILURE_RETRY(::pread(
        descriptor(), out.data() + start + done, count - done, static_cast<off_t>(offset + done)));
    if (got < 0) throw_errno(path_);
    if (got == 0) break;
    done += static_cast<size_t>(got);
  }
  out.resize(start + done);
  return done;
}

void File::write_at(size_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t put = TEMP_FAILURE_RETRY(
        ::pwrite(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (put < 0) throw_errno(path_);
    bytes.remove_prefix(static_cast<size_t>(put));
    offset += static_cast<size_t>(put);
  }
}

void File::sync() const {
  // EINVAL: this kind of file, such as a folder on some filesystems, has nothing to flush.
  if (::fsync(descriptor()) != 0 && errno != EINVAL) throw_errno(path_);
}

AtomicFile::AtomicFile(fs::path path)
    : path_(std::move(path)),
      draft_(path_.parent_path() / (".draft-" + random_id()), O_WRONLY | O_CREAT | O_EXCL) {}

AtomicFile::~AtomicFile() {
  if (!committed_) ::unlink(draft_.path().c_str());
}

void AtomicFile::append(std::string_view bytes) {
  draft_.write_at(size_, bytes);
  size_ += bytes.size();
}

void AtomicFile::commit() {
  draft_.sync();
  fs::rename(draft_.path(), path_);
  committed_ = true;
  sync_folder(path_.parent_path());
}

void create_folders_in(const fs::path& root, const fs::path& folder) {
  if (fs::is_directory(folder)) return;
  fs::create_directories(root);
  struct stat of_root{};
  if (::stat(root.c_str(), &of_root) != 0) throw_errno(root);
  fs::path path = root;
  for (const fs::path& part : folder.lexically_relative(root)) {
    path /= part;
    if (!fs::create_directory(path) || (of_root.st_mode & (S_IWGRP | S_IWOTH)) == 0) continue;
    // Only a member of the group may give it, and some filesystems have no modes.
    std::ignore = ::chown(path.c_str(), -1, of_root.st_gid);
    ::chmod(path.c_str(), of_root.st_mode & ALLPERMS);
  }
}

void sync_folder(const fs::path& folder) { File(folder, O_RDONLY | O_DIRECTORY).sync(); }

File open_input(const fs::path& path, size_t most_bytes) {
  if (fs::exists(path) && !fs::is_regular_file(path)) fail("{}: this is not a file", path.string());
  File file(path, O_RDONLY);
  if (file.size() > most_bytes)
    fail("{}: this kind of file may have {} GiB at most", path.string(), most_bytes >> 30);
  return file;
}

std::optional<std::string> read_small_file(const fs::path& path) {
  constexpr size_t kLimit = 1 << 20;
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string text;
  char buffer[4096];
  ssize_t got = 0;
  while (text.size() < kLimit &&
         (got = TEMP_FAILURE_RETRY(::read(file.get(), buffer, sizeof buffer))) > 0) {
    text.append(buffer, static_cast<size_t>(got));
  }
  if (got < 0) return std::nullopt;
  return text;
}

int64_t modified_unix_ns(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return 0;
  return status.st_mtim.tv_sec * kNanosPerSecond + status.st_mtim.tv_nsec;
}

// Not with a directory_iterator, whose descriptor could not be guarded.
std::vector<std::string> list_folder(const fs::path& folder) {
  const Descriptor entries(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!entries && (errno == ENOENT || errno == ENOTDIR)) return {};
  if (!entries) throw_errno(folder);
  std::vector<std::string> names;
  alignas(dirent64) char bytes[16 << 10];
  while (const ssize_t size = ::getdents64(entries.get(), bytes, sizeof bytes)) {
    if (size < 0 && errno == ENOENT) break;  // it has just been deleted
    if (size < 0) throw_errno(folder);
    for (ssize_t at = 0; at < size;) {
      const auto* const entry = reinterpret_cast<const dirent64*>(bytes + at);
      if (const std::string_view name = entry->d_name; name != "." && name != "..")
        names.emplace_back(name);
      at += entry->d_reclen;
    }
  }
  std::ranges::sort(names);
  return names;
}

bool is_marked_read_only(const fs::path& path) {
  using enum fs::perms;
  return (fs::status(path).permissions() & (owner_write | group_write | others_write)) == none;
}

Filesystem filesystem_of(const fs::path& path) {
  constexpr uint32_t kLustre = 0x0BD00BD0;
  constexpr uint32_t kGpfs = 0x47504653;
  constexpr uint32_t kBeeGfs = 0x19830326;
  constexpr uint32_t kWeka = 0x18031977;
  constexpr uint32_t kPanFs = 0xAAD7AAEA;
  constexpr uint32_t kCeph = 0x00C36400;
  constexpr uint32_t kCifs = 0xFF534D42;
  constexpr uint32_t kSmb2 = 0xFE534D42;
  constexpr uint32_t kFuse = 0x65735546;

  struct statfs status{};
  for (fs::path at = fs::absolute(path); ::statfs(at.c_str(), &status) != 0;) {
    if (!at.has_relative_path()) return Filesystem::kCopyOnWrite;
    at = at.parent_path();
  }
  switch (static_cast<uint32_t>(status.f_type)) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case TMPFS_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
      return Filesystem::kInPlace;
    case NFS_SUPER_MAGIC:
    case V9FS_MAGIC:
    case kLustre:
    case kGpfs:
    case kBeeGfs:
    case kWeka:
    case kPanFs:
    case kCeph:
    case kCifs:
    case kSmb2:
    case kFuse:
      return Filesystem::kNetwork;
    default:
      return Filesystem::kCopyOnWrite;
  }
}

bool vanishes_with_container(const fs::path& folder) {
  struct statfs status{};
  return ::statfs(folder.c_str(), &status) == 0 && status.f_type == OVERLAYFS_SUPER_MAGIC;
}

std::optional<fs::path> private_local_folder() {
  for (const std::string& parent :
       {environment("TMPDIR").value_or("/var/tmp"), std::string("/var/tmp")}) {
    fs::path folder = fs::path(parent) / fmt::format("stepwatch-{}", getuid());
    ::mkdir(folder.c_str(), S_IRWXU);
    // Others can write beside it, so it must be a real folder and this user's.
    struct stat status{};
    if (::lstat(folder.c_str(), &status) == 0 &&
        (status.st_mode & (S_IFMT | ACCESSPERMS)) == (S_IFDIR | S_IRWXU) &&
        status.st_uid == getuid() && filesystem_of(folder) != Filesystem::kNetwork) {
      return folder;
    }
  }
  return std::nullopt;
}

std::string random_id() {
  std::random_device source("/dev/urandom");
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

}  // namespace stepwatch
