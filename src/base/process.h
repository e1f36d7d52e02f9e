#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace stepwatch {

// A pid with its start time, which tells a process from a later one that reuses the pid.
struct ProcessId {
  int pid = 0;
  uint64_t start_ticks = 0;

  auto operator<=>(const ProcessId&) const = default;
};

// Where a ProcessId means something.
struct Machine {
  std::string host;
  std::string boot_id;
  std::string pid_namespace;

  bool shares_pids_with(const Machine& other) const {
    return !boot_id.empty() && boot_id == other.boot_id && pid_namespace == other.pid_namespace;
  }
};

// The fields of /proc/PID/stat that stepwatch uses.
struct ProcessStat {
  char state = '?';
  int parent_pid = 0;
  int threads = 0;
  uint64_t start_ticks = 0;
  uint64_t cpu_ticks = 0;      // of all threads, and of the children that it has waited for
  uint64_t own_cpu_ticks = 0;  // without the children
  uint64_t resident_pages = 0;
  int wait_status = 0;  // once it has exited
  bool signals_its_end = true;

  bool is_stopped() const { return state == 'T' || state == 't'; }

  // A main thread that left before the others is a zombie too, while its process lives on.
  bool has_exited() const { return state == 'X' || (state == 'Z' && threads <= 1); }
};

std::optional<ProcessStat> read_process_stat(int pid, const std::string& proc = "/proc");

// The pids of every process's children, by the parent's pid. This reads all of /proc.
using ProcessTree = std::multimap<int, int>;
ProcessTree read_process_tree();
std::vector<int> descendants_in(const ProcessTree& tree, int pid);

Machine this_machine();
ProcessId this_process();

// Parent first.
std::vector<ProcessId> ancestors_of_this_process();

std::vector<std::string> command_line_of_this_process();

enum class Liveness { kAlive, kDead, kUnknown };

// kDead only when certain: the process is gone, or its host has booted since `last_seen_unix_ns`.
Liveness liveness(const Machine& machine, ProcessId process, int64_t last_seen_unix_ns);

// For work that must give way to a training job. Threads that it starts inherit this.
void lower_priority_of_this_thread();

}  // namespace stepwatch
