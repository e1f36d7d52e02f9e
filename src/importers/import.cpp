#include "importers/import.h"

#include "base/clock.h"
#include "base/error.h"
#include "importers/flight_dumps.h"
#include "importers/import_timings.h"
#include "importers/staged_run.h"

namespace stepwatch::importers {
namespace {

ImportResult import_dumps(const fs::path& folder, const fs::path& directory,
                          const std::string& project, const std::string& name) {
  const FlightDumps dumps = read_flight_dumps(folder);
  StagedRun run(directory, project, name, dumps.digest);
  const ImportResult result{dumps.by_rank.size(), 0, dumps.entries, run.is_already_imported()};
  if (result.already_there) return result;
  const int64_t now = unix_ns();
  for (const auto& [rank, dump] : dumps.by_rank) {
    journal::Header header = run.new_header();
    header.start_unix_ns = now;
    header.rank = rank;
    header.world_size = dumps.by_rank.rbegin()->first + 1;
    const std::string event = to_text({{"name", "flight_recorder"}, {"data", dump}});
    if (event.size() > journal::kMaxDocumentBytes)
      fail("{}: rank {}'s groups take over 1 MiB", folder.string(), rank);
    run.write_journal(header, [&](journal::Writer& writer) {
      writer.append_document(
          {journal::DocumentKind::kEvent, journal::kAboutWriter, journal::kAbsent, now}, event);
      writer.append(journal::RecordType::kEnd, journal::End{now, journal::Outcome::kTerminated});
    });
  }
  run.publish();
  return result;
}

}  // namespace

ImportResult import_file(const fs::path& file, const fs::path& directory,
                         const std::string& project, const std::string& name) {
  return (fs::is_directory(file) ? import_dumps : import_timings)(file, directory, project, name);
}

}  // namespace stepwatch::importers
