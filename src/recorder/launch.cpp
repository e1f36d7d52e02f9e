#include "recorder/launch.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

namespace stepwatch::recorder {
namespace {

std::string value_of(const Variables& variables, const std::string& name) {
  const auto entry = variables.find(name);
  return entry == variables.end() ? "" : entry->second;
}

std::optional<int> number_of(const Variables& variables, const std::string& name) {
  const auto number = parse_number<int>(trim(value_of(variables, name)));
  return number && *number >= 0 && *number < journal::kMaxWorldSize ? number : std::nullopt;
}

std::string program_name(const std::vector<std::string>& command) {
  for (size_t i = 1; i < command.size() && command[i] != "-c"; ++i) {
    if (command[i] == "-m" && i + 1 < command.size()) return command[i + 1];
    if (command[i].ends_with(".py")) return fs::path(command[i]).stem().string();
  }
  const std::string program = command.empty() ? "" : fs::path(command[0]).filename().string();
  return program.empty() || program.starts_with("python") ? "run" : program;
}

// torchrun makes a temporary folder for each launch and keeps it across restarts.
std::string torchrun_launch_folder(const Variables& variables) {
  const std::string error_file = value_of(variables, "TORCHELASTIC_ERROR_FILE");
  const size_t attempt = error_file.rfind("/attempt_");
  return attempt == std::string::npos ? "" : error_file.substr(0, attempt);
}

}  // namespace

Variables launcher_variables() {
  constexpr std::string_view kAllowed =
      "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE NODE_RANK GROUP_RANK MASTER_ADDR MASTER_PORT "
      "TORCHELASTIC_RUN_ID TORCHELASTIC_RESTART_COUNT TORCHELASTIC_ERROR_FILE "
      "SLURM_JOB_ID SLURM_JOB_NAME SLURM_STEP_ID SLURM_RESTART_COUNT SLURM_PROCID SLURM_NTASKS "
      "SLURM_STEP_NUM_TASKS SLURM_LOCALID SLURM_NODEID SLURM_CLUSTER_NAME "
      "OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_RANK "
      "OMPI_MCA_ess_base_jobid PMIX_NAMESPACE CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER";
  constexpr size_t kMaxValueBytes = 1024;
  Variables variables;
  for (const std::string_view name : split(kAllowed, " ")) {
    if (const char* value = std::getenv(std::string(name).c_str())) {
      variables.emplace(name, std::string_view(value).substr(0, kMaxValueBytes));
    }
  }
  return variables;
}

Placement placement_from(const Variables& variables) {
  const auto number = [&](const char* name) { return number_of(variables, name); };
  if (number("RANK")) return {number("RANK"), number("WORLD_SIZE"), number("LOCAL_RANK")};
  // mpirun within a Slurm job passes on the variables of its daemons' tasks, which are not ranks.
  if (number("OMPI_COMM_WORLD_RANK") && number("OMPI_COMM_WORLD_SIZE")) {
    return {number("OMPI_COMM_WORLD_RANK"), number("OMPI_COMM_WORLD_SIZE"),
            number("OMPI_COMM_WORLD_LOCAL_RANK")};
  }
  if (number("SLURM_PROCID")) {
    const auto in_step = number("SLURM_STEP_NUM_TASKS");
    return {number("SLURM_PROCID"), in_step ? in_step : number("SLURM_NTASKS"),
            number("SLURM_LOCALID")};
  }
  return {};
}

DerivedName derive_run_name(const journal::Header& header) {
  const auto value = [&](const char* name) { return value_of(header.environment, name); };
  const std::string program = program_name(header.command);
  const auto hashed = [&](const std::string& launch, bool reliable) {
    const auto hash = static_cast<uint32_t>(XXH3_64bits(launch.data(), launch.size()));
    return DerivedName{fmt::format("{}-{:08x}", program, hash), reliable};
  };
  const ProcessId parent = header.ancestors.empty() ? ProcessId{} : header.ancestors[0];
  const std::string launcher_process =
      fmt::format("{} {} {}", header.machine.boot_id, parent.pid, parent.start_ticks);
  const std::string rendezvous = value("MASTER_ADDR") + ":" + value("MASTER_PORT");

  const bool one_node =
      header.world_size && number_of(header.environment, "LOCAL_WORLD_SIZE") == header.world_size;
  if (const std::string folder = torchrun_launch_folder(header.environment);
      one_node && !folder.empty()) {
    return hashed(header.machine.boot_id + folder, true);
  }
  if (header.world_size.value_or(header.rank ? 2 : 1) == 1) {
    const std::time_t now = header.start_unix_ns / kNanosPerSecond;
    return {
        fmt::format("{}-{:%Y%m%d-%H%M%S}-{}", program, fmt::localtime(now), header.id.substr(0, 4)),
        true};
  }
  if (const std::string job = value("OMPI_MCA_ess_base_jobid") + value("PMIX_NAMESPACE");
      !job.empty() && !value("OMPI_COMM_WORLD_RANK").empty()) {
    return hashed(job + value("SLURM_JOB_ID"), true);
  }
  const std::string run_id = value("TORCHELASTIC_RUN_ID");
  const bool has_run_id = !run_id.empty() && run_id != "none";
  if (one_node) return hashed(launcher_process + run_id, true);
  if (const std::string job = value("SLURM_JOB_ID"); !job.empty()) {
    const std::string step = value("SLURM_STEP_ID");
    if (!step.empty()) return {fmt::format("{}-{}.{}", program, job, step), true};
    if (!has_run_id) return {fmt::format("{}-{}", program, job), false};
  }
  // An id that a person typed is probably typed again for the next launch.
  constexpr size_t kShortestGeneratedId = 16;
  if (has_run_id) {
    return hashed(run_id + value("SLURM_JOB_ID"), run_id.size() >= kShortestGeneratedId);
  }
  return hashed(rendezvous == ":" ? launcher_process : rendezvous, false);
}

}  // namespace stepwatch::recorder
