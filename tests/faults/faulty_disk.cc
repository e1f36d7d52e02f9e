// Preloaded into every process of a round. Each folder in $FAULTY_DISKS is a disk, with its state in
// the folder of the same name plus ".state":
//
//   fault     "<errno> <percent>": how calls on the disk now fail
//   <inode>   a file's bytes, or a folder's entries, as they were when it was last synced
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <mutex>
#include <shared_mutex>
#include <random>

namespace {

namespace fs = std::filesystem;

#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

std::string link_of(int descriptor) { return "/proc/self/fd/" + std::to_string(descriptor); }

// Empty unless the path is on a disk.
std::string state_of(const std::string& path) {
  const std::string disks = std::string(getenv("FAULTY_DISKS")) + "/";
  if (!path.starts_with(disks)) return {};
  return path.substr(0, path.find('/', disks.size())) + ".state/";
}

std::string state_of(int descriptor) {
  std::error_code closed;
  return state_of(fs::read_symlink(link_of(descriptor), closed));
}

bool fails(const std::string& state, bool needs_space = true) {
  int error = 0;
  unsigned percent = 0;
  if (!state.empty()) std::ifstream(state + "fault") >> error >> percent;
  if (error == 0 || (error == ENOSPC && !needs_space) || std::random_device()() % 100 >= percent)
    return false;
  errno = error;
  return true;
}

// With the time of birth, since numbers are used again.
std::string inode_of(const std::string& path) {
  struct statx status{};
  statx(AT_FDCWD, path.c_str(), 0, STATX_INO | STATX_BTIME, &status);
  return (S_ISDIR(status.stx_mode) ? "d" : "f") + std::to_string(status.stx_ino) + "-" +
         std::to_string(status.stx_btime.tv_nsec);
}

// Held while this library has descriptors of its own open, which a rank must not close.
std::shared_mutex descriptors_in_use;

int sync_to_state(int descriptor) {
  const std::shared_lock in_use(descriptors_in_use);
  const std::string state = state_of(descriptor);
  if (state.empty()) return 0;
  if (fails(state)) return -1;
  const int lock = open(state.c_str(), O_RDONLY | O_CLOEXEC);
  flock(lock, LOCK_EX);
  const std::string link = link_of(descriptor);
  {
    std::ofstream copy(state + "draft");
    if (std::error_code gone; fs::is_directory(link)) {
      for (const auto& entry : fs::directory_iterator(link, gone))
        copy << inode_of(entry.path()) << ' ' << entry.path().filename().string() << '\n';
    } else if ((fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_WRONLY) {
      copy << std::ifstream(link).rdbuf();
    } else {  // Closing a second descriptor would drop SQLite's locks.
      char bytes[1 << 16];
      for (ssize_t at = 0, got; (got = REAL(pread)(descriptor, bytes, sizeof bytes, at)) > 0; at += got)
        copy.write(bytes, got);
    }
  }
  fs::rename(state + "draft", state + inode_of(link));
  close(lock);
  return 0;
}

}  // namespace

extern "C" void close_descriptors_between_syncs() {
  const std::unique_lock none_in_use(descriptors_in_use);
  closefrom(3);
}

extern "C" {

int fsync(int descriptor) { return sync_to_state(descriptor); }
int fdatasync(int descriptor) { return sync_to_state(descriptor); }

// A write that fails leaves a part of itself.
ssize_t pwrite(int descriptor, const void* bytes, size_t count, off_t at) {
  if (!fails(state_of(descriptor))) return REAL(pwrite)(descriptor, bytes, count, at);
  const int error = errno;
  REAL(pwrite)(descriptor, bytes, count / 2 / 4096 * 4096, at);
  errno = error;
  return -1;
}

ssize_t pread(int descriptor, void* bytes, size_t count, off_t at) {
  return fails(state_of(descriptor), false) ? -1 : REAL(pread)(descriptor, bytes, count, at);
}

int fallocate(int descriptor, int mode, off_t at, off_t count) {
  return fails(state_of(descriptor)) ? -1 : REAL(fallocate)(descriptor, mode, at, count);
}

int mkdir(const char* path, mode_t mode) {
  return access(path, F_OK) != 0 && fails(state_of(path)) ? -1 : REAL(mkdir)(path, mode);
}

ssize_t pwrite64(int descriptor, const void* bytes, size_t count, off_t at) {
  return pwrite(descriptor, bytes, count, at);
}

ssize_t pread64(int descriptor, void* bytes, size_t count, off_t at) {
  return pread(descriptor, bytes, count, at);
}
}
