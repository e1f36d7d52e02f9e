#include "recorder/run_setup.h"

#include <fmt/format.h>

#include <atomic>

#include "base/error.h"
#include "base/json.h"
#include "base/server_address.h"
#include "base/text.h"
#include "journal/layout.h"
#include "journal/max_duration.h"
#include "journal/names.h"
#include "recorder/agent_link.h"
#include "recorder/earlier_attempts.h"
#include "recorder/helper_thread.h"
#include "recorder/launch.h"
#include "recorder/name_claim.h"
#include "recorder/redact.h"
#include "schema/variables.h"

namespace stepwatch::recorder {
namespace {

// A header is repeated in every segment, so each list in it is bounded.
constexpr size_t kMaxListBytes = 16 << 10;

// Returns whether the list fitted.
bool cut_to_size(std::vector<std::string>& list) {
  size_t bytes = 0;
  const auto first_over = std::ranges::find_if(list, [&](const std::string& item) {
    bytes += item.size() + 1;
    return bytes > kMaxListBytes;
  });
  list.erase(first_over, list.end());
  return bytes <= kMaxListBytes;
}

std::string checked_name(std::string_view what, std::string_view name, RunSetup& setup) {
  if (name.size() > journal::kMaxNameBytes) {
    setup.rejected.push_back(
        fmt::format("the {} is cut to {} bytes", what, journal::kMaxNameBytes));
  }
  return valid_utf8(name.substr(0, journal::kMaxNameBytes));
}

std::optional<std::string> first_given(std::initializer_list<std::optional<std::string>> choices) {
  for (const auto& choice : choices) {
    if (choice && !choice->empty()) return choice;
  }
  return std::nullopt;
}

void place_rank(const Options& options, RunSetup& setup) {
  journal::Header& header = setup.header;
  const Placement launcher = placement_from(header.environment);
  const auto choose = [&](const char* what, std::optional<int> given, std::optional<int> fallback,
                          int least) {
    if (!given) return fallback;
    if (*given >= least && *given < journal::kMaxWorldSize) return given;
    setup.rejected.push_back(fmt::format("{} {} is out of range and is ignored", what, *given));
    return fallback;
  };
  header.rank = choose("rank", options.rank, launcher.rank, 0);
  header.world_size = choose("world_size", options.world_size, launcher.world_size, 1);
  header.local_rank = launcher.local_rank;
  if (header.world_size && header.rank.value_or(0) >= *header.world_size) {
    setup.rejected.push_back(fmt::format("rank {} is not below world size {}, which is ignored",
                                         header.rank.value_or(0), *header.world_size));
    header.world_size.reset();
  }
}

void name_run(const Options& options, RunSetup& setup) {
  journal::Header& header = setup.header;
  if (const auto given =
          first_given({options.name, environment("STEPWATCH_RUN"), environment("RUN_NAME")})) {
    header.name = checked_name("run's name", *given, setup);
    return;
  }
  static std::atomic<int> unnamed_runs{0};
  const int number = ++unnamed_runs;
  const DerivedName derived = derive_run_name(header);
  header.name = checked_name("run's name", derived.name, setup);
  if (number > 1 && header.rank) header.name += fmt::format("-{}", number);
  if (!derived.reliable) {
    setup.advice.push_back(fmt::format(
        "this launch has no id that all its ranks share and no other launch has, so '{}' may be "
        "the wrong run: give it a name with init(name=...) or STEPWATCH_RUN",
        header.name));
  }
}

// With a server, only the jobs of this node can be seen, in its spool.
void avoid_live_namesake(const fs::path& directory, RunSetup& setup) {
  constexpr std::chrono::seconds kDeadline{8};
  journal::Header& header = setup.header;
  const auto name = std::make_shared<std::string>();
  if (!within_deadline(kDeadline, [=] {
         return (*name = claim_name(header, directory)) != header.name;
       }).value_or(false))
    return;
  if (header.rank.value_or(0) == 0 && !header.attach)
    setup.advice.push_back(fmt::format("another job has the name '{}', so this one is the run '{}'",
                                       header.name, *name));
  header.name = *name;
}

void warn_of_spool_in_container(RunSetup& setup) {
  if (setup.spool.empty() || environment("STEPWATCH_SPOOL") || setup.header.rank.value_or(0) != 0 ||
      !vanishes_with_container(setup.spool.parent_path()))
    return;
  setup.advice.push_back(
      fmt::format("the spool {} vanishes with this container, and with it whatever has not been "
                  "shipped: set STEPWATCH_SPOOL to a folder on a volume",
                  setup.spool.string()));
}

// The run directory may be on a mount that hangs, so each look at it has a deadline.
void survey_directory(RunSetup& setup) {
  constexpr std::chrono::seconds kDeadline{1};
  journal::Header& header = setup.header;
  const auto is_local = within_deadline(kDeadline, [directory = setup.directory] {
    return filesystem_of(directory) != Filesystem::kNetwork;
  });
  if (environment("STEPWATCH_SPOOL") || (!is_local.value_or(false) && agent_is_wanted()))
    setup.spool = chosen_spool().value_or("");
  if (setup.spool / "" == setup.directory / "") setup.spool.clear();
  if (!setup.spool.empty()) header.destination = setup.directory;
  if (is_local) avoid_live_namesake(setup.directory, setup);
  if (is_local == false && header.rank.value_or(0) == 0) {
    if (std::string objection = objection_to(setup.directory); !objection.empty())
      setup.rejected.push_back(std::move(objection));
  }

  if (is_local && header.rank.value_or(0) == 0 && !header.attach &&
      within_deadline(kDeadline, [header, directory = setup.directory] {
        return finished_before(header, directory);
      }).value_or(false)) {
    setup.advice.push_back(fmt::format(
        "run '{}' had finished; this launch is a new attempt of it and supersedes its points. For "
        "a separate run, use another name or `stepwatch run --new`.",
        header.name));
  }
}

// Returns false if the run is to go to its directory.
bool aim_at_server(const Options& options, RunSetup& setup) {
  if (options.dir && !options.server) return false;
  try {
    const auto server = server_address(options.server);
    if (!server) return false;
    setup.spool = chosen_spool().value_or("");
    if (setup.spool.empty()) fail("there is no folder for a spool: set STEPWATCH_SPOOL");
    setup.header.destination = *server;
    avoid_live_namesake(setup.spool, setup);
    return true;
  } catch (const Error& error) {
    setup.rejected.push_back(fmt::format("the server is not used: {}", error.what()));
    return false;
  }
}

}  // namespace

std::string objection_to(const fs::path& directory) {
  const auto objection = std::make_shared<std::string>();
  const auto has_one = within_deadline(std::chrono::seconds(3), [=] {
    try {
      journal::require_ordinary_files(directory);
    } catch (const Error& error) {
      *objection = error.what();
    }
    return !objection->empty();
  });
  return has_one.value_or(false) ? *objection : "";
}

std::optional<fs::path> chosen_spool() {
  if (const auto spool = environment("STEPWATCH_SPOOL")) {
    std::error_code no_working_directory;
    return fs::absolute(*spool, no_working_directory).lexically_normal();
  }
  const auto folder = private_local_folder();
  return folder ? std::optional(*folder / "spool") : std::nullopt;
}

RunSetup set_up_run(const Options& options) {
  RunSetup setup;
  setup.disabled = environment_switch("STEPWATCH_DISABLED").value_or(false);
  setup.keeps_output =
      !options.attach && environment_switch(schema::variable::kLogs).value_or(options.logs);
  std::error_code no_working_directory;
  setup.directory =
      fs::absolute(journal::run_directory(options.dir), no_working_directory).lexically_normal();

  const auto project = first_given({options.project, environment("STEPWATCH_PROJECT")});
  journal::Header& header = setup.header;
  header = journal::new_header(
      checked_name("project", project.value_or(std::string(journal::kDefaultProject)), setup), "");
  describe_this_process(header);
  header.command = redact_command(command_line_of_this_process());
  if (!cut_to_size(header.command)) header.command.emplace_back("<cut>");
  header.environment = launcher_variables();
  header.attach = options.attach;
  if (options.stage) header.stage = checked_name("stage", *options.stage, setup);
  std::ranges::transform(options.tags, std::back_inserter(header.tags), redact_text);
  for (const Json& tag : parse_json(environment(schema::variable::kTags).value_or(""))) {
    if (tag.is_string()) header.tags.push_back(redact_text(tag.get<std::string>()));
  }
  header.ignore_keys = options.ignore_keys;
  if (!cut_to_size(header.tags)) setup.rejected.emplace_back("tags past 16 KiB are ignored");
  if (!cut_to_size(header.ignore_keys)) {
    setup.rejected.emplace_back("ignore_keys past 16 KiB are ignored");
  }
  if (const auto& limit = options.max_duration; limit && journal::parse_max_duration(*limit)) {
    header.max_duration = checked_name("max_duration", *limit, setup);
  } else if (limit) {
    setup.rejected.push_back(fmt::format(
        "max_duration '{}' is ignored: it must be like 3ep, 500ba, 2000000tok or 80000sp", *limit));
  }
  place_rank(options, setup);
  name_run(options, setup);
  if (options.log_interval > 0 && options.log_interval <= 86'400) {
    setup.log_interval = options.log_interval;
  } else {
    setup.rejected.emplace_back("log_interval is ignored: it must be above 0 and at most a day");
  }
  if (!setup.disabled && !aim_at_server(options, setup)) survey_directory(setup);
  warn_of_spool_in_container(setup);
  return setup;
}

journal::Header header_for_child(const journal::Header& parent) {
  journal::Header child = parent;
  child.id = random_id();
  child.parent_journal = parent.id;
  describe_this_process(child);
  return child;
}

}  // namespace stepwatch::recorder
