#include "base/process.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <climits>
#include <csignal>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

namespace stepwatch {

std::optional<ProcessStat> read_process_stat(int pid, const std::string& proc) {
  const auto text = read_small_file(fmt::format("{}/{}/stat", proc, pid));
  // The command name may hold spaces and brackets; the numbered fields follow its last ')'.
  const size_t name_end = text ? text->rfind(')') : std::string::npos;
  if (name_end == std::string::npos) return std::nullopt;
  const auto fields = split(std::string_view(*text).substr(name_end + 1), " \n");
  const auto field = [&](size_t number) -> uint64_t {
    return number - 3 < fields.size() ? parse_number<uint64_t>(fields[number - 3]).value_or(0) : 0;
  };
  if (fields.empty()) return std::nullopt;
  return ProcessStat{.state = fields[0][0],
                     .parent_pid = static_cast<int>(field(4)),
                     .threads = static_cast<int>(field(20)),
                     .start_ticks = field(22),
                     .cpu_ticks = field(14) + field(15) + field(16) + field(17),
                     .own_cpu_ticks = field(14) + field(15),
                     .resident_pages = field(24),
                     .wait_status = static_cast<int>(field(52)),
                     .signals_its_end = field(38) != 0};
}

ProcessTree read_process_tree() {
  ProcessTree tree;
  for (const std::string& name : list_folder("/proc")) {
    const auto pid = parse_number<int>(name);
    // A process that hides its end is the agent's foster parent, whose memory is the job's own over
    // again.
    const auto stat = pid ? read_process_stat(*pid) : std::nullopt;
    if (stat && stat->signals_its_end) tree.emplace(stat->parent_pid, *pid);
  }
  return tree;
}

std::vector<int> descendants_in(const ProcessTree& tree, int pid) {
  std::vector<int> found{pid};
  // The tree is not read at one moment, so a reused pid could close a circle in it.
  for (size_t i = 0; i < found.size() && found.size() <= tree.size(); ++i) {
    for (auto [child, end] = tree.equal_range(found[i]); child != end; ++child)
      found.push_back(child->second);
  }
  found.erase(found.begin());
  return found;
}

Machine this_machine() {
  char host[HOST_NAME_MAX + 1] = {};
  ::gethostname(host, HOST_NAME_MAX);
  std::error_code absent;
  return {
      .host = host,
      .boot_id = std::string(trim(read_small_file("/proc/sys/kernel/random/boot_id").value_or(""))),
      .pid_namespace = fs::read_symlink("/proc/self/ns/pid", absent).string()};
}

ProcessId this_process() {
  const int pid = ::getpid();
  return {pid, read_process_stat(pid).value_or(ProcessStat{}).start_ticks};
}

std::vector<ProcessId> ancestors_of_this_process() {
  constexpr size_t kMaxAncestors = 8;
  std::vector<ProcessId> ancestors;
  for (int pid = ::getppid(); pid > 0 && ancestors.size() < kMaxAncestors;) {
    const auto stat = read_process_stat(pid);
    if (!stat) break;
    ancestors.push_back({pid, stat->start_ticks});
    pid = stat->parent_pid;
  }
  return ancestors;
}

std::vector<std::string> command_line_of_this_process() {
  const std::string text = read_small_file("/proc/self/cmdline").value_or("");
  const auto words = split(text, std::string_view("\0", 1));
  return {words.begin(), words.end()};
}

Liveness liveness(const Machine& machine, ProcessId process, int64_t last_seen_unix_ns) {
  static const Machine kHere = this_machine();
  if (process.pid <= 0 || machine.boot_id.empty()) return Liveness::kUnknown;
  if (!kHere.shares_pids_with(machine)) {
    const int64_t booted_unix_ns = unix_ns() - clock_ns(CLOCK_BOOTTIME);
    const bool rebooted = machine.host == kHere.host && machine.boot_id != kHere.boot_id &&
                          last_seen_unix_ns < booted_unix_ns;
    return rebooted ? Liveness::kDead : Liveness::kUnknown;
  }
  const auto stat = read_process_stat(process.pid);
  if (!stat) {
    // /proc can hide other users' processes; the null signal cannot.
    return ::kill(process.pid, 0) != 0 && errno == ESRCH ? Liveness::kDead : Liveness::kUnknown;
  }
  return stat->start_ticks != process.start_ticks || stat->has_exited() ? Liveness::kDead
                                                                        : Liveness::kAlive;
}

void lower_priority_of_this_thread() {
  // On Linux each thread has a niceness of its own.
  constexpr int kNiceness = 10;
  ::setpriority(PRIO_PROCESS, 0, std::max(::getpriority(PRIO_PROCESS, 0), kNiceness));
}

}  // namespace stepwatch
