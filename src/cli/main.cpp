#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace stepwatch::cli {
namespace {

constexpr int kWrongUsage = 2;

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

  add_for_run("diagnose", "What is wrong, the evidence, the cost, and what to do", diagnose_run)
      ->add_option("--gpu-hour-price", arguments.gpu_hour_price, "Also give costs in money")
      ->check(CLI::NonNegativeNumber);
  add("sql", "Read-only SQL across all runs", run_query)
      ->add_option("QUERY", arguments.query, "One SELECT statement, or - to read it from stdin")
      ->required();

  CLI::App* runner = add("run", "Run a training command, and record it", run_command);
  runner->remove_option(runner->get_option("--json"));
  runner->add_option("--name", arguments.run,
                     "The run's name; default STEPWATCH_RUN, or a new one");
  runner->add_option("--project", arguments.project, "Default STEPWATCH_PROJECT, or 'default'");
  // Its words must arrive as typed, so they are not for the parser.
  runner->prefix_command()->footer("Then the command: stepwatch run -- torchrun train.py");

  CLI::App* importer =
      add("import", "Make a run of a timing table, a Megatron trace or flight-recorder dumps",
          import_run);
  importer->add_option("PATH", arguments.path, "A file, or a folder of dumps")->required();
  importer->add_option("--name", arguments.run, "The run's name; default the file's");
  importer->add_option("--project", arguments.project, "Default STEPWATCH_PROJECT, or 'default'");

  CLI::App* sync = add("sync", "Ship what is left in a spool", sync_spool);
  sync->get_option("--dir")->description("Ship there, and not to where each run was meant to go");
  sync->add_option("--spool", arguments.spool, "Default STEPWATCH_SPOOL, or this user's own")
      ->type_name("PATH");

  add("check", "Verify journals", check_journals)
      ->add_option("RUN", arguments.runs, "Default all runs");
  CLI::App* remover = add("rm", "Delete runs", remove_runs);
  remover->add_option("RUN", arguments.runs, "Names, or project/name")->required();
  remover->add_flag("-f,--force", arguments.force, "Also runs that are still running");

  try {
    const auto is_mark = [](std::string_view word) { return word == "--"; };
    const bool runs_command = argc > 1 && std::string_view(argv[1]) == "run";
    char** const mark = runs_command ? std::find_if(argv, argv + argc, is_mark) : argv + argc;
    app.parse(static_cast<int>(mark - argv), argv);
    arguments.command = runner->remaining();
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
