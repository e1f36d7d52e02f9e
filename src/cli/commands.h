// The commands, each with its parsed arguments. They return the exit status, or throw.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/edit.h"
#include "schema/settings.h"
#include "server/settings.h"

namespace stepwatch::api {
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
  schema::SettingTexts settings;
  std::optional<std::string> spool;
  std::vector<std::string> command;
  std::vector<std::string> fail_on;
  std::string format;
  bool once = false;
  server::Settings serving;
  std::optional<int> rank;
  std::string grep;
  std::optional<size_t> tail;
  std::optional<double> fail_if_slower;
  bool follow = false;
  bool full = false;
  bool blamed = false;
  bool no_logs = false;
  bool takes_free_name = false;
  bool no_mirror = false;
  bool quiet = false;
  api::Edit labels;                 // also those that `run` gives
  std::vector<std::string> config;  // each KEY=VALUE
  std::string step_column;
  std::string rank_column;
  std::optional<std::string> on_hang;
  std::optional<std::string> hang_command;
};

using Command = int (*)(api::Reader&, const Arguments&);

// Opens the run directory or server, and reports warnings and failures.
int execute(Command command, const Arguments& arguments);

int list_runs(api::Reader& runs, const Arguments& arguments);
int show_run(api::Reader& runs, const Arguments& arguments);
int show_metrics(api::Reader& runs, const Arguments& arguments);
int diagnose_run(api::Reader& runs, const Arguments& arguments);
int show_logs(api::Reader& runs, const Arguments& arguments);
int show_stacks(api::Reader& runs, const Arguments& arguments);
int list_hosts(api::Reader& runs, const Arguments& arguments);
int compare_runs(api::Reader& runs, const Arguments& arguments);
int show_top(api::Reader& runs, const Arguments& arguments);
int serve(api::Reader& runs, const Arguments& arguments);
int run_query(api::Reader& runs, const Arguments& arguments);
int run_command(api::Reader& runs, const Arguments& arguments);
int run_demo(api::Reader& runs, const Arguments& arguments);
int run_doctor(api::Reader& runs, const Arguments& arguments);
int import_run(api::Reader& runs, const Arguments& arguments);
int export_runs(api::Reader& runs, const Arguments& arguments);
int check_journals(api::Reader& runs, const Arguments& arguments);
int sync_spool(api::Reader& runs, const Arguments& arguments);
int edit_run(api::Reader& runs, const Arguments& arguments);
int write_report(api::Reader& runs, const Arguments& arguments);
int remove_runs(api::Reader& runs, const Arguments& arguments);

}  // namespace stepwatch::cli
