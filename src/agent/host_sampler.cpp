#include "agent/host_sampler.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <array>

#include "agent/kernel_files.h"

namespace stepwatch::agent {
namespace {

double number_at(const std::vector<std::string_view>& words, size_t index) {
  return index < words.size() ? parse_number<double>(words[index]).value_or(0) : 0;
}

}  // namespace

void HostSampler::sample(double now_seconds, Readings& readings) {
  sample_cpu(now_seconds, readings);
  sample_memory(readings);
  sample_disks(now_seconds, readings);
  sample_network(now_seconds, readings);
  sample_infiniband(now_seconds, readings);
}

void HostSampler::sample_cpu(double now_seconds, Readings& readings) {
  // cpu, then ticks of: user, nice, system, idle, iowait, irq, softirq, steal.
  const std::string text = text_in(root_ / "proc/stat");
  const auto words = split(std::string_view(text).substr(0, text.find('\n')), " ");
  if (words.size() < 5) return;
  double ticks = 0;
  for (size_t i = 1; i <= 8; ++i) ticks += number_at(words, i);
  const auto all = rates_.of("cpu", ticks, now_seconds);
  const auto busy =
      rates_.of("busy", ticks - number_at(words, 4) - number_at(words, 5), now_seconds);
  if (all && busy) readings.add("cpu_percentage", std::min(100 * *busy / *all, 100.0));
}

void HostSampler::sample_memory(Readings& readings) const {
  const std::string text = text_in(root_ / "proc/meminfo");
  const auto bytes = [&](std::string_view label) { return times(labelled(text, label), 1024); };
  constexpr std::pair<const char*, const char*> kFields[] = {
      {"total", "MemTotal"},    {"available", "MemAvailable"},
      {"free", "MemFree"},      {"active", "Active"},
      {"inactive", "Inactive"}, {"buffers", "Buffers"},
      {"shared", "Shmem"},      {"slab", "Slab"}};
  for (const auto& [name, label] : kFields)
    readings.add(std::string("cpu_memory_") + name, bytes(label));
  if (const auto cached = bytes("Cached")) {
    readings.add("cpu_memory_cached", *cached + bytes("SReclaimable").value_or(0));
  }
  const auto total = bytes("MemTotal");
  const auto available = bytes("MemAvailable");
  if (!total || !available) return;
  readings.add("cpu_memory_used", *total - *available);
  readings.add("cpu_memory_percent", 100 * (*total - *available) / *total);
}

void HostSampler::sample_disks(double now_seconds, Readings& readings) {
  if (struct statvfs space{}; ::statvfs(root_.c_str(), &space) == 0) {
    const auto unit = static_cast<double>(space.f_frsize);
    const double used = unit * static_cast<double>(space.f_blocks - space.f_bfree);
    const double free = unit * static_cast<double>(space.f_bavail);
    readings.add("disk_memory_total", unit * static_cast<double>(space.f_blocks));
    readings.add("disk_memory_used", used);
    readings.add("disk_memory_free", free);
    readings.add("disk_memory_percent", 100 * used / (used + free));
  }
  // In KiB, for all block devices.
  const std::string text = text_in(root_ / "proc/vmstat");
  readings.add("disk_read_bytes_per_s",
               times(rates_.of("in", labelled(text, "pgpgin"), now_seconds), 1024));
  readings.add("disk_write_bytes_per_s",
               times(rates_.of("out", labelled(text, "pgpgout"), now_seconds), 1024));
}

void HostSampler::sample_network(double now_seconds, Readings& readings) {
  // Each with its place after the interface's name.
  constexpr std::array<std::pair<const char*, size_t>, 8> kCounters{{{"bytes_recv", 0},
                                                                     {"bytes_sent", 8},
                                                                     {"packets_recv", 1},
                                                                     {"packets_sent", 9},
                                                                     {"errin", 2},
                                                                     {"errout", 10},
                                                                     {"dropin", 3},
                                                                     {"dropout", 11}}};
  const auto text = read_small_file(root_ / "proc/net/dev");
  if (!text) return;
  std::array<double, kCounters.size()> totals{};
  for (const std::string_view line : split(*text, "\n")) {
    const size_t colon = line.rfind(':');
    if (colon == std::string_view::npos) continue;
    const auto words = split(line.substr(colon + 1), " ");
    for (size_t i = 0; i < totals.size(); ++i) totals[i] += number_at(words, kCounters[i].second);
  }
  for (size_t i = 0; i < totals.size(); ++i)
    readings.add(std::string("network_") + kCounters[i].first, totals[i]);
  readings.add("network_recv_bytes_per_s", rates_.of("recv", totals[0], now_seconds));
  readings.add("network_sent_bytes_per_s", rates_.of("sent", totals[1], now_seconds));
}

void HostSampler::sample_infiniband(double now_seconds, Readings& readings) {
  // The data counters are in units of four bytes.
  constexpr double kBytesPerUnit = 4;
  std::map<std::string_view, double> sums;
  const fs::path devices = root_ / "sys/class/infiniband";
  for (const std::string& device : list_folder(devices)) {
    for (const std::string& port : list_folder(devices / device / "ports")) {
      const fs::path counters = devices / device / "ports" / port / "counters";
      const auto add = [&](std::string_view name, std::optional<double> value) {
        if (value) sums[name] += *value;
      };
      const auto rate = [&](const char* counter) {
        return times(rates_.of(counters / counter, number_in(counters / counter), now_seconds),
                     kBytesPerUnit);
      };
      add("infiniband_recv_bytes_per_s", rate("port_rcv_data"));
      add("infiniband_sent_bytes_per_s", rate("port_xmit_data"));
      add("infiniband_errors", number_in(counters / "port_rcv_errors"));
      add("infiniband_errors", number_in(counters / "symbol_error"));
      add("infiniband_links_downed", number_in(counters / "link_downed"));
    }
  }
  for (const auto& [name, sum] : sums) readings.add(name, sum);
}

}  // namespace stepwatch::agent
