// The commands, each with its parsed arguments. They return the exit status, or throw.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/settings.h"

namespace stepwatch::query {
class Reader;
}

namespace stepwatch::cli {

struct Arguments {
  std::optional<std::string> dir;
  std::optional<std::string> server;
  std::optional<std::string> store;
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
  std::vector<std::string> fail_on;
  std::string format;
  bool once = false;
  server::Settings serving;
};

using Command = int (*)(query::Reader&, const Arguments&);

// Opens the run directory or server, and reports warnings and failures.
int execute(Command command, const Arguments& arguments);

int list_runs(query::Reader& runs, const Arguments& arguments);
int show_run(query::Reader& runs, const Arguments& arguments);
int show_metrics(query::Reader& runs, const Arguments& arguments);
int diagnose_run(query::Reader& runs, const Arguments& arguments);
int show_top(query::Reader& runs, const Arguments& arguments);
int serve(query::Reader& runs, const Arguments& arguments);
int run_query(query::Reader& runs, const Arguments& arguments);
int run_command(query::Reader& runs, const Arguments& arguments);
int run_demo(query::Reader& runs, const Arguments& arguments);
int import_run(query::Reader& runs, const Arguments& arguments);
int export_runs(query::Reader& runs, const Arguments& arguments);
int check_journals(query::Reader& runs, const Arguments& arguments);
int sync_spool(query::Reader& runs, const Arguments& arguments);
int remove_runs(query::Reader& runs, const Arguments& arguments);

}  // namespace stepwatch::cli
