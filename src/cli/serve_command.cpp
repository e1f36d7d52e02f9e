#include <malloc.h>
#include <unistd.h>

#include <csignal>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "journal/layout.h"
#include "server/api.h"
#include "server/listener.h"
#include "sql/memory_cap.h"

namespace stepwatch::cli {

int serve(api::Reader& /*runs*/, const Arguments& arguments) {
  ::mallopt(M_ARENA_MAX, 4);
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  sql::count_sql_memory();
  const fs::path log_file = logging::open("server", /*also_stderr=*/true);
  server::Settings settings = arguments.serving;
  settings.prefix.clear();
  for (const std::string_view part : split(arguments.serving.prefix, "/"))
    settings.prefix.append("/").append(part);

  server::Listener listener(settings);
  server::Access access(settings, listener.is_loopback());
  const fs::path directory = fs::absolute(journal::run_directory(arguments.dir)).lexically_normal();
  journal::require_ordinary_files(directory);
  create_folders_in(directory, journal::runs_folder(directory));
  server::Api api({directory, store::store_address(arguments.store)}, settings, std::move(access));

  const bool is_any = settings.host == "0.0.0.0" || settings.host == "::";
  const std::string host = is_any ? this_machine().host
                           : settings.host.find(':') != std::string::npos
                               ? "[" + settings.host + "]"
                               : settings.host;
  const std::string url = fmt::format("http{}://{}:{}{}/", settings.certificate.empty() ? "" : "s",
                                      host, listener.port(), settings.prefix);
  logging::set_subject(fmt::format("port {}", listener.port()));
  logging::info("stepwatch {} is serving {} at {}", STEPWATCH_VERSION, directory.string(), url);
  if (arguments.json) {
    fmt::print("{}\n",
               to_text({{"url", url}, {"dir", directory.string()}, {"log", log_file.string()}}));
  } else {
    print_line(fmt::format("Serving {} at {}", directory.string(), url));
    if (!log_file.empty()) print_line("Its log is " + log_file.string());
  }
  std::fflush(stdout);
  listener.run(api);
  logging::info("stopping, on a signal");
  api.stop();
  // All that was acknowledged is on disk, and a query is not worth waiting for.
  ::_exit(0);
}

}  // namespace stepwatch::cli
