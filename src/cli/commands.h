// The commands, each with its parsed arguments. They return the exit status, or throw.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace stepwatch::query {
class Runs;
}

namespace stepwatch::cli {

struct Arguments {
  std::optional<std::string> dir;
  bool json = false;
  std::string run;
  std::vector<std::string> runs;
  std::optional<std::string> key;
  bool all_ranks = false;
  std::string query;
  std::string path;
  std::optional<std::string> project;
  bool force = false;
  std::optional<double> gpu_hour_price;
  std::optional<std::string> spool;
  std::vector<std::string> command;
};

using Command = int (*)(query::Runs&, const Arguments&);

// Opens the run directory, and reports warnings and failures.
int execute(Command command, const Arguments& arguments);

int list_runs(query::Runs& runs, const Arguments& arguments);
int show_run(query::Runs& runs, const Arguments& arguments);
int show_metrics(query::Runs& runs, const Arguments& arguments);
int diagnose_run(query::Runs& runs, const Arguments& arguments);
int run_query(query::Runs& runs, const Arguments& arguments);
int run_command(query::Runs& runs, const Arguments& arguments);
int import_run(query::Runs& runs, const Arguments& arguments);
int check_journals(query::Runs& runs, const Arguments& arguments);
int sync_spool(query::Runs& runs, const Arguments& arguments);
int remove_runs(query::Runs& runs, const Arguments& arguments);

}  // namespace stepwatch::cli
