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
    app.parse(argc, argv);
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
