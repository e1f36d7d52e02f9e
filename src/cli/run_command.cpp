#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/server_address.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/other_nodes.h"
#include "cli/replace_process.h"
#include "cli/verdict.h"
#include "client/open.h"
#include "exporters/spec.h"
#include "importers/python_helper.h"
#include "journal/layout.h"
#include "recorder/launch.h"
#include "recorder/redact.h"
#include "recorder/run_setup.h"
#include "schema/variables.h"

namespace stepwatch::cli {
namespace {

// Whether the launcher's options or variables say that the job may have other nodes.
bool may_span_nodes(const std::vector<std::string>& command) {
  constexpr std::string_view kOptions[] = {"--nnodes", "--node_rank", "--num_nodes",
                                           "--num_machines", "--machine_rank"};
  for (size_t i = 0; i < command.size(); ++i) {
    std::string word = command[i];
    if (!word.starts_with("--")) continue;
    std::replace(word.begin() + 2, word.end(), '-', '_');
    const size_t equals = word.find('=');
    const std::string option = word.substr(0, equals);
    const std::string value = equals != std::string::npos ? word.substr(equals + 1)
                              : i + 1 < command.size()    ? command[i + 1]
                                                          : "";
    const bool says_one = value == "1" && !option.ends_with("rank");
    if (std::ranges::count(kOptions, option) > 0 && !says_one) return true;
  }
  return environment("NODE_RANK") || environment("PET_NNODES").value_or("1") != "1";
}

// A batch script has Slurm's variables without being one task of several.
bool in_batch_script() {
  return environment("SLURM_JOB_ID") && !environment("SLURM_STEP_ID") && !environment("RANK") &&
         !environment("OMPI_COMM_WORLD_RANK");
}

// Whether this is the job's only `stepwatch run`, even if rank 0 runs on another node.
bool launches_whole_job(const std::vector<std::string>& command) {
  return starts_other_nodes(command) || fs::path(command[0]).filename() == "srun" ||
         (in_batch_script() && !may_span_nodes(command));
}

// A name for the run. None where the job may span nodes: each node would choose another, whereas
// the ranks can derive one that they share.
std::optional<std::string> choose_name(const std::vector<std::string>& command) {
  journal::Header header = journal::new_header("", "");
  describe_this_process(header);
  header.command = command;
  header.environment = recorder::launcher_variables();
  const recorder::Placement placement = recorder::placement_from(header.environment);
  if (!in_batch_script() && placement.world_size.value_or(placement.rank ? 2 : 1) > 1) {
    header.world_size = placement.world_size;
    header.rank = placement.rank;
    const recorder::DerivedName derived = recorder::derive_run_name(header);
    return derived.reliable ? std::optional(derived.name) : std::nullopt;
  }
  if (may_span_nodes(command) && !in_batch_script() && !starts_other_nodes(command))
    return std::nullopt;
  return recorder::derive_run_name(header).name;
}

// On a job's other nodes, the first node's ranks may already have opened the run. It cannot have
// completed a step without them, which tells it from an older one.
std::string free_name(const std::string& name, bool may_have_begun) {
  const auto runs = client::open(client::choose_place(std::nullopt, std::nullopt));
  const std::string project =
      environment("STEPWATCH_PROJECT").value_or(std::string(journal::kDefaultProject));
  std::set<std::string> taken;
  const Table all = runs->portable_sql(
      "SELECT name, status = ? AND attempts = 1 AND coalesce(step, 0) = 0 FROM runs WHERE project "
      "= ? AND substr(name, 1, length(?3)) = ?3",
      {std::string(schema::status::kRunning), project, name});
  for (const Row& run : all.rows) {
    if (!may_have_begun || run[1] != integer_cell(1)) taken.insert(std::get<std::string>(run[0]));
  }
  std::string candidate = name;
  for (int number = 2; taken.contains(candidate); ++number)
    candidate = fmt::format("{}-{}", name, number);
  return candidate;
}

// Whether this is one of several `stepwatch run` that start one job.
bool is_one_of_several(const std::vector<std::string>& command) {
  const recorder::Placement placement = recorder::placement_from(recorder::launcher_variables());
  return !launches_whole_job(command) &&
         (may_span_nodes(command) || placement.world_size.value_or(1) > 1);
}

void set(std::string_view variable, const std::optional<std::string>& value) {
  if (value) ::setenv(std::string(variable).c_str(), value->c_str(), 1);
}

// A mount that hangs must not keep the job from starting.
void refuse_object_store(const fs::path& directory) {
  if (const std::string objection = recorder::objection_to(directory); !objection.empty())
    throw Error(objection);
}

void pass_on_switches(const Arguments& arguments) {
  namespace variable = schema::variable;
  const bool logs = !arguments.no_logs && environment_switch(variable::kLogs).value_or(true);
  set(variable::kLogs, logs ? "1" : "0");
  const bool mirror = !arguments.no_mirror && environment_switch(variable::kMirror).value_or(true);
  set(variable::kMirror, mirror ? "1" : "0");
  if (arguments.quiet) set(variable::kQuiet, "1");
  set(variable::kHangCommand, arguments.hang_command);
  set(variable::kOnHang, arguments.on_hang);
  if (const std::string action = lower(environment(variable::kOnHang).value_or("report"));
      action != "report" && action != "stop")
    fail("{} is 'report' or 'stop'", variable::kOnHang);
}

// A value that reads as JSON, such as 3e-4 or true, is not text.
void pass_on_labels_and_config(const Arguments& arguments) {
  set(schema::variable::kGroup, arguments.labels.group);
  if (!arguments.labels.tags.empty()) set(schema::variable::kTags, to_text(arguments.labels.tags));
  Json config;
  for (const std::string& setting : arguments.config) {
    const auto [key, text] = cut_at(setting, '=');
    const Json value = parse_json(text);
    config[std::string(key)] = value.is_null() && text != "null" ? Json(text) : value;
  }
  recorder::redact_settings(config);
  if (!config.is_null()) set(schema::variable::kConfig, to_text(config));
}

}  // namespace

int run_command(api::Reader& /*runs*/, const Arguments& arguments) {
  std::string path;
  importers::PythonHelper("stepwatch._startup", {}).finish([&](auto line) { path = line; });
  if (const auto earlier = environment("PYTHONPATH")) path += ":" + *earlier;
  set("PYTHONPATH", path);
  set("STEPWATCH_DIR", fs::absolute(journal::run_directory(arguments.dir)).lexically_normal());
  if (arguments.dir && !arguments.server) ::unsetenv("STEPWATCH_SERVER");
  set("STEPWATCH_SERVER", server_address(arguments.server));
  if (!arguments.serving.exports.empty())
    set("STEPWATCH_EXPORT", fmt::to_string(fmt::join(arguments.serving.exports, " ")));
  exporters::parse_specs(environment("STEPWATCH_EXPORT").value_or(""));
  for (const auto& [name, text] : arguments.settings)
    set(schema::environment_variable_of(name), text);
  set("STEPWATCH_PROJECT", arguments.project);
  if (!arguments.run.empty()) {
    set("STEPWATCH_RUN", arguments.run);
  } else if (!environment("STEPWATCH_RUN") && !environment("RUN_NAME")) {
    set("STEPWATCH_RUN", choose_name(arguments.command));
  }
  if (const auto name =
          environment("STEPWATCH_RUN").or_else([] { return environment("RUN_NAME"); });
      name && arguments.takes_free_name)
    set("STEPWATCH_RUN", free_name(*name, is_one_of_several(arguments.command)));
  // The script may choose a name or a project itself.
  if (arguments.takes_free_name) set(schema::variable::kNewRun, random_id());
  if (!environment("STEPWATCH_SERVER")) refuse_object_store(*environment("STEPWATCH_DIR"));
  pass_on_switches(arguments);
  pass_on_labels_and_config(arguments);
  reach_other_nodes(arguments.command);
  if (!environment_switch(schema::variable::kQuiet).value_or(false))
    print_verdict_after_this_process(launches_whole_job(arguments.command));
  return replace_process(arguments.command);
}

}  // namespace stepwatch::cli
