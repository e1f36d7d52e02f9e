#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "base/error.h"
#include "base/text.h"
#include "cli/commands.h"
#include "schema/findings.h"

namespace stepwatch::cli {
namespace {

constexpr int kWrongUsage = 2;

void add_export_option(CLI::App& parser, std::vector<std::string>& exports) {
  parser
      .add_option("--export", exports,
                  "gcm=PROJECT, otlp=URL, webhook=URL or slack=URL; default STEPWATCH_EXPORT")
      ->type_name("SPEC")
      ->allow_extra_args(false);
}

void add_setting_options(CLI::App& parser, schema::SettingTexts& settings) {
  const auto add = [&](std::string_view name, const char* type, const char* description) {
    std::string flag = fmt::format("--{}", name);
    std::ranges::replace(flag, '_', '-');
    const auto take = [&settings, name, flag](const std::string& text) {
      try {
        schema::Settings().set(name, text);
      } catch (const Error& error) {
        throw CLI::ValidationError(flag, error.what());
      }
      settings[std::string(name)] = text;
    };
    parser.add_option_function<std::string>(flag, take, description)->type_name(type);
  };
  add(schema::setting::kHangSeconds, "SECONDS",
      "How long the job may stand still before that is a hang");
  add(schema::setting::kMinSlowdownPercent, "PERCENT",
      "Leave out findings about speed that cost less");
  add(schema::setting::kLossKey, "KEY", "The key on which divergence is judged");
  add(schema::setting::kIgnoreFindings, "KINDS",
      "Kinds of finding to leave out, with commas between");
}

void add_label_options(CLI::App& parser, api::Edit& labels) {
  parser.add_option("--tag", labels.tags, "Add a tag; can be repeated")->allow_extra_args(false);
  parser.add_option_function<std::string>(
      "--group", [&](const std::string& text) { labels.group = text; },
      "A name for runs that belong together");
}

void add_serving_options(CLI::App& parser, server::Settings& settings) {
  add_export_option(parser, settings.exports);
  parser.remove_option(parser.get_option("--server"));
  parser
      .add_option("--retention", settings.retention,
                  "Delete runs this long after their end, such as 90d")
      ->type_name("TIME")
      ->envname("STEPWATCH_RETENTION");
  parser.option_defaults()->always_capture_default();
  parser.add_option("--host", settings.host,
                    "The address to listen on; any but loopback needs STEPWATCH_TOKEN");
  parser.add_option("--port", settings.port, "0 for any free one");
  CLI::Option* certificate =
      parser.add_option("--tls-cert", settings.certificate, "A PEM certificate chain")
          ->check(CLI::ExistingFile);
  parser.add_option("--tls-key", settings.private_key, "Its key, if that is in another file")
      ->check(CLI::ExistingFile)
      ->needs(certificate);
  parser.add_option("--prefix", settings.prefix,
                    "A path that a proxy leaves in front, such as /stepwatch");
  parser
      .add_option("--allow-host", settings.allowed_hosts,
                  "A proxy's host name, to be served without a token")
      ->default_str("");
  const auto add_limit = [&](const char* name, auto& limit, const char* description) {
    parser.add_option(name, limit, description)->check(CLI::Range(0.001, 1e9).description(""));
  };
  add_limit("--max-connections", settings.max_connections, "More are refused");
  add_limit("--idle-seconds", settings.idle_seconds,
            "How long a request's header may take to come");
  add_limit("--sql-seconds", settings.sql_seconds, "The time that a query may take");
  add_limit("--sql-rows", settings.sql_rows, "The rows that it may return");
  add_limit("--sql-mib", settings.sql_mib, "The memory that it may use, and again its result");
}

int run(int argc, char** argv) {
  CLI::App app("Telemetry for distributed training: which rank is slow, why, and what it costs.",
               "stepwatch");
  app.set_version_flag("--version", "stepwatch " STEPWATCH_VERSION);
  app.require_subcommand(0, 1);
  Arguments arguments;
  Command chosen = nullptr;
  const auto add = [&](const char* name, const char* description, Command command) {
    CLI::App* parser = app.add_subcommand(name, description);
    parser
        ->add_option("--dir", arguments.dir,
                     "The run directory; default STEPWATCH_DIR, or ./stepwatch-runs")
        ->type_name("PATH");
    parser->add_option("--server", arguments.server, "A server instead; default STEPWATCH_SERVER")
        ->type_name("URL");
    parser
        ->add_option("--store", arguments.store,
                     "sqlite or clickhouse://...; default STEPWATCH_STORE")
        ->type_name("ADDRESS");
    parser->add_flag("--json", arguments.json, "Print one JSON value");
    parser->callback([&chosen, command] { chosen = command; });
    return parser;
  };
  const auto add_for_run = [&](const char* name, const char* description, Command command) {
    CLI::App* parser = add(name, description, command);
    parser->add_option("RUN", arguments.run, "A run's name, or project/name")->required();
    return parser;
  };

  add("runs", "List the runs, newest first", list_runs)
      ->add_option("--project", arguments.project, "Only this project's");
  add_for_run("show", "One run's progress, lifecycle, config, summary and findings", show_run);

  CLI::App* metrics = add_for_run("metrics", "A run's keys, or one key across ranks", show_metrics);
  CLI::Option* key = metrics->add_option("KEY", arguments.key, "The key to show");
  metrics->add_flag("--all-ranks", arguments.all_ranks, "Every rank, instead of min and max")
      ->needs(key);

  CLI::App* diagnose = add_for_run(
      "diagnose", "What is wrong, the evidence, the cost, and what to do", diagnose_run);
  diagnose->add_option("--gpu-hour-price", arguments.gpu_hour_price, "Also give costs in money")
      ->check(CLI::NonNegativeNumber);
  add_setting_options(*diagnose, arguments.settings);
  std::vector<std::string> kinds(std::begin(schema::kind::kAll), std::end(schema::kind::kAll));
  kinds.emplace_back("any");
  diagnose
      ->add_option("--fail-on", arguments.fail_on,
                   "Exit with 3 if there is a finding of these kinds")
      ->type_name("KIND")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(CLI::IsMember(kinds, CLI::ignore_case));

  CLI::App* logs =
      add_for_run("logs", "The ranks' output; what they share is shown once", show_logs);
  logs->add_option("--rank", arguments.rank, "Only this rank's");
  logs->add_option("--grep", arguments.grep, "Only lines that have this text");
  logs->add_option("--tail", arguments.tail, "Begin with this many last lines of each rank")
      ->check(CLI::Range(0, 1'000'000'000).description(""));
  logs->add_flag("-f,--follow", arguments.follow, "Go on until the run ends");
  CLI::App* stacks = add_for_run("stacks", "Where the ranks are now, or were last", show_stacks);
  stacks->add_option("--rank", arguments.rank, "Only this rank's");
  stacks->add_flag("--full", arguments.full, "Also the frames of libraries");
  CLI::App* compare =
      add("compare", "What differs between runs, and which is slower", compare_runs);
  compare->add_option("RUN", arguments.runs, "The baseline, and then the others")
      ->required()
      ->expected(2, -1);
  const auto take_percent = [&](const std::string& text) {
    arguments.fail_if_slower = parse_number<double>(trim(cut_at(text, '%').first));
    if (!(arguments.fail_if_slower >= 0))
      throw CLI::ValidationError("--fail-if-slower", "it takes a number, 0 or more");
  };
  compare
      ->add_option_function<std::string>(
          "--fail-if-slower", take_percent,
          "Exit with 3 if a run's steps take this much longer than the baseline's")
      ->type_name("PERCENT");
  CLI::App* hosts = add("hosts", "Hosts across runs, by findings and time lost", list_hosts);
  hosts->add_option("--project", arguments.project, "Only this project's runs");
  hosts->add_flag("--blamed", arguments.blamed,
                  "Only those that evidence points to, as a list for Slurm's --exclude");

  add("sql", "Read-only SQL across all runs", run_query)
      ->add_option("QUERY", arguments.query, "One SELECT statement, or - to read it from stdin")
      ->required();

  CLI::App* top = add("top", "A live view of a run, one row for each rank", show_top);
  top->add_option("RUN", arguments.run, "Default the newest that is running");
  top->add_flag("--once", arguments.once, "Print it once, as when the output is no terminal");
  add_serving_options(*add("serve", "The dashboard, the API, and ingest from other nodes", serve),
                      arguments.serving);

  CLI::App* runner = add("run", "Run a training command, and record it", run_command);
  for (const char* option : {"--json", "--store"})
    runner->remove_option(runner->get_option(option));
  runner->add_option("--name", arguments.run,
                     "The run's name; default STEPWATCH_RUN, or a new one");
  runner->add_option("--project", arguments.project, "Default STEPWATCH_PROJECT, or 'default'");
  add_export_option(*runner, arguments.serving.exports);
  add_setting_options(*runner, arguments.settings);
  runner
      ->add_option("--on-hang", arguments.on_hang,
                   "With stop, end the ranks once a hang is certain")
      ->transform(CLI::IsMember({"report", "stop"}, CLI::ignore_case));
  runner
      ->add_option("--hang-command", arguments.hang_command,
                   "A shell command to run once then, with the finding on its stdin")
      ->type_name("COMMAND");
  add_label_options(*runner, arguments.labels);
  runner->add_option("--config", arguments.config, "Add to the run's config; can be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false)
      ->check([](const std::string& text) {
        return text.find('=') + 1 > 1 ? "" : "it takes KEY=VALUE";
      });
  runner->add_flag("--no-mirror", arguments.no_mirror,
                   "Do not record the script's arguments, nor what it gives to other trackers");
  runner->add_flag("--new", arguments.takes_free_name,
                   "Never resume: take NAME-2 and so on if the name is in use");
  runner->add_flag("--no-logs", arguments.no_logs, "Do not keep the ranks' output");
  runner->add_flag("--quiet", arguments.quiet, "Print neither the opening line nor the verdict");
  // The training command's words must arrive as typed, so the parser leaves them alone.
  runner->prefix_command()->footer("Then the command: stepwatch run -- torchrun train.py");

  // These two read their own options.
  CLI::App* demo = app.add_subcommand("demo", "Train in four processes, slow one, and diagnose it");
  demo->prefix_command()->set_help_flag();
  demo->callback([&] { chosen = run_demo; });
  CLI::App* doctor =
      app.add_subcommand("doctor", "Check this node; with --train, on jobs with planted faults");
  doctor->prefix_command()->set_help_flag();
  doctor->callback([&] { chosen = run_doctor; });

  CLI::App* exporter = add("export", "Write runs as typed tables, one file each", export_runs);
  exporter->add_option("RUN", arguments.runs, "Default all runs");
  exporter->add_option("--format", arguments.format)
      ->required()
      ->transform(CLI::IsMember({"parquet", "csv", "jsonl"}, CLI::ignore_case));
  exporter->add_option("--out", arguments.path, "A folder")->required()->type_name("PATH");

  CLI::App* importer =
      add("import", "Make runs of other tools' logs, timing tables, traces or dumps", import_run);
  importer->add_option("PATH", arguments.path, "A file or a folder")->required();
  importer->add_option("--name", arguments.run,
                       "The run's name, or a prefix for several; default its own or the file's");
  importer->add_option("--project", arguments.project,
                       "Default STEPWATCH_PROJECT, the run's own, or 'default'");
  importer->add_option("--step-column", arguments.step_column,
                       "The column or key that has the step");
  importer->add_option("--rank-column", arguments.rank_column,
                       "The column or key that has the rank");

  add_for_run("report", "Write one HTML file about a run, which opens anywhere", write_report)
      ->add_option("--out", arguments.path)
      ->required()
      ->type_name("FILE");
  CLI::App* editor = add_for_run("edit", "Rename, tag, note or group a run", edit_run);
  editor->add_option_function<std::string>(
      "--name", [&](const std::string& text) { arguments.labels.name = text; },
      "A new name, once it has ended");
  add_label_options(*editor, arguments.labels);
  editor->add_option("--untag", arguments.labels.removed_tags, "Remove a tag; can be repeated")
      ->allow_extra_args(false);
  editor->add_option_function<std::string>(
      "--note", [&](const std::string& text) { arguments.labels.note = text; },
      "Replace its note; empty for none");

  CLI::App* sync = add("sync", "Ship what is left in a spool", sync_spool);
  sync->remove_option(sync->get_option("--store"));
  sync->get_option("--dir")->description("Ship there, and not to where each run was meant to go");
  sync->add_option("--spool", arguments.spool, "Default STEPWATCH_SPOOL, or this user's own")
      ->type_name("PATH");

  add("check", "Verify journals", check_journals)
      ->add_option("RUN", arguments.runs, "Default all runs");
  CLI::App* remover = add("rm", "Delete runs", remove_runs);
  remover->add_option("RUN", arguments.runs, "Names, or project/name")->required();
  remover->add_flag("-f,--force", arguments.force, "Also runs that are still running");

  const auto is_named = [&](const CLI::App* command) { return command->check_name(argv[1]); };
  if (argc > 1 && argv[1][0] != '-' && app.get_subcommands(is_named).empty()) {
    print_notice(fmt::format("there is no command '{}'; `stepwatch --help` lists them", argv[1]));
    return kWrongUsage;
  }
  try {
    const auto is_mark = [](std::string_view word) { return word == "--"; };
    const bool runs_command = argc > 1 && std::string_view(argv[1]) == "run";
    char** const mark = runs_command ? std::find_if(argv, argv + argc, is_mark) : argv + argc;
    app.parse(static_cast<int>(mark - argv), argv);
    arguments.command = (runs_command ? runner : doctor->parsed() ? doctor : demo)->remaining();
    const bool mark_is_ours = mark != argv + argc && arguments.command.empty();
    arguments.command.insert(arguments.command.end(), mark + (mark_is_ours ? 1 : 0), argv + argc);
    if (runs_command && arguments.command.empty()) throw CLI::RequiredError("A command after --");
    if (runs_command && arguments.command[0].starts_with('-'))
      throw CLI::ExtrasError({arguments.command[0]});
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  if (chosen != nullptr) return execute(chosen, arguments);
  std::cerr << app.help();
  return kWrongUsage;
}

}  // namespace
}  // namespace stepwatch::cli

// Only mistakes in defining the options above can throw here.
int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  return stepwatch::cli::run(argc, argv);
}
