#include "ingest/relay.h"

#include <fcntl.h>
#include <fmt/chrono.h>

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "journal/layout.h"
#include "journal/sealing.h"
#include "journal/writer.h"
#include "recorder/documents.h"
#include "schema/events.h"
#include "schema/keys.h"

namespace stepwatch::ingest {
namespace {

using schema::metadata::time_of;

constexpr size_t kMaxRuns = 10'000;
constexpr size_t kMaxEchoedKeys = 10'000;

Json without_prefixes(const Json& metadata) {
  constexpr std::string_view kPrefix = "mosaicml/";
  Json update = Json::object();
  for (const auto& [key, value] : metadata.items())
    update[key.substr(key.starts_with(kPrefix) ? kPrefix.size() : 0)] = value;
  return update;
}

bool begins_training(const Json& update) {
  return update.contains(time_of(schema::event::kModelInitialized)) ||
         update.contains(time_of(schema::event::kTrainStarted));
}

std::string iso_time(int64_t unix_ns) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.000Z",
                     fmt::gmtime(static_cast<std::time_t>(unix_ns / kNanosPerSecond)));
}

// mcli reads the status from `extensions`, and decides by it whether to try again.
Relay::Reply graphql_error(int status, std::string_view message) {
  const Json error{{"message", message}, {"extensions", {{"code", status}}}};
  return {status, to_text({{"errors", Json::array({error})}})};
}

}  // namespace

// Segments that are plain files. None stays open between updates, so the number of runs is not
// limited by descriptors. What fails throws.
class FileSupply final : public journal::SegmentSupply {
 public:
  FileSupply(const fs::path& directory, fs::path folder) : folder_(std::move(folder)) {
    create_folders_in(directory, folder_);
  }

  const fs::path& folder() const { return folder_; }

  void sync_and_close() {
    if (const auto file = std::exchange(file_, std::nullopt)) file->sync();
  }

  std::unique_ptr<journal::Segment> next() override {
    sync_and_close();
    file_.emplace(journal::raw_path(folder_, created_), O_WRONLY | O_CREAT);
    for (const fs::path& above :
         {folder_, folder_.parent_path(), folder_.parent_path().parent_path()})
      sync_folder(above);
    return std::make_unique<FileSegment>(created_++, *this);
  }

  void retire(std::unique_ptr<journal::Segment> segment, size_t /*used_bytes*/) override {
    journal::seal_segment(folder_, segment->number());
  }

 private:
  struct FileSegment final : journal::Segment {
    FileSegment(uint32_t number, FileSupply& supply) : Segment(number), supply(supply) {}

    char* memory() override { return nullptr; }
    bool write(size_t position, std::string_view bytes) override {
      if (!supply.file_)
        supply.file_.emplace(journal::raw_path(supply.folder_, number()), O_WRONLY);
      supply.file_->write_at(position, bytes);
      return true;
    }

    FileSupply& supply;
  };

  fs::path folder_;
  std::optional<File> file_;  // of the latest segment
  uint32_t created_ = 0;
};

class Relay::Journal {
 public:
  Journal(const fs::path& directory, journal::Header header)
      : header_(std::move(header)),
        supply_(directory, journal::journal_path(directory, header_)),
        writer_(journal::encode(header_), supply_) {}

  bool exists() const { return fs::exists(supply_.folder()); }
  bool has_ended() const { return has_ended_; }
  void close() { writer_.close(); }

  void write(Json update) {
    const int64_t now = unix_ns();
    const Json batch = update.value("time/batch", Json());
    if (begins_training(update)) batch_.reset();
    // The client sends on ten threads, so an update can be overtaken.
    const bool is_late = batch.is_number_integer() && batch.get<int64_t>() < batch_;
    if (batch.is_number_integer() && !is_late) batch_ = batch.get<int64_t>();
    const int64_t step = is_late ? batch.get<int64_t>() : batch_.value_or(0);
    if ((batch_ || updates_ > 0) && !job_has_own_ranks())
      write_points(update, batch_ ? step : updates_, now);
    ++updates_;

    const bool finishes = update.contains(time_of(schema::event::kTrainFinished));
    if (is_late)
      std::erase_if(update.get_ref<Json::object_t&>(),
                    [&](auto& field) { return latest_.contains(field.first); });
    for (const std::string& text : recorder::make_fields(to_text(update), {}).texts)
      writer_.append_document({journal::DocumentKind::kMetadata, journal::kAboutWriter, step, now},
                              text);
    if (latest_.size() > kMaxEchoedKeys) latest_.clear();
    latest_.update(update);
    if (finishes)
      has_ended_ = writer_.append(journal::RecordType::kEnd, journal::End{.unix_ns = now});
    if (writer_.open()) supply_.sync_and_close();
  }

  // Every field that mcli requires of a run.
  Json describe(const Json& metadata) const {
    const char* const status = has_ended_ ? "COMPLETED" : "RUNNING";
    const Json resumption{{"clusterName", ""},
                          {"cpus", 0},
                          {"gpuType", "none"},
                          {"gpus", 0},
                          {"nodes", 1},
                          {"executionIndex", 0},
                          {"startTime", iso_time(header_.start_unix_ns)},
                          {"endTime", nullptr},
                          {"status", status}};
    return {{"id", header_.id},
            {"name", header_.name},
            {"createdByEmail", ""},
            {"status", status},
            {"createdAt", iso_time(header_.start_unix_ns)},
            {"updatedAt", iso_time(unix_ns())},
            {"reason", nullptr},
            {"priority", "auto"},
            {"maxRetries", 0},
            {"preemptible", false},
            {"retryOnSystemFailure", false},
            {"runType", "TRAINING"},
            {"isDeleted", false},
            {"resumptions", Json::array({resumption})},
            {"details", {{"metadata", metadata}}}};
  }

 private:
  // A job that also records with stepwatch has points with exact steps, which the relay's would
  // overwrite.
  bool job_has_own_ranks() const {
    return std::ranges::any_of(journal::list_journals(supply_.folder().parent_path()),
                               [](auto& name) { return name.starts_with(journal::kRankWriter); });
  }

  void write_points(const Json& update, int64_t step, int64_t now) {
    for (const auto& [key, value] : update.items()) {
      const auto number = number_in(value);
      if (!number || key.empty() || key.size() > journal::kMaxNameBytes || key.ends_with("_time"))
        continue;
      if (!names_.contains(key) && names_.size() >= kMaxEchoedKeys) continue;
      journal::NameList& names =
          names_.try_emplace(key, names_.size() + 1, std::span(&key, 1)).first->second;
      writer_.append_points(names, {0, journal::kAboutWriter, step, now}, 1,
                            [&](size_t) { return *number; });
    }
  }

  journal::Header header_;
  FileSupply supply_;
  journal::Writer writer_;
  std::map<std::string, journal::NameList> names_;
  Json latest_ = Json::object();
  std::optional<int64_t> batch_;
  int64_t updates_ = 0;
  bool has_ended_ = false;
};

struct Relay::Run {
  std::mutex mutex;
  std::optional<Journal> journal;
  uint64_t last_use = 0;  // guarded by the relay's mutex

  void close() {
    if (journal) journal->close();
    journal.reset();
  }
};

Relay::Relay(fs::path directory) : directory_(std::move(directory)) {}
Relay::~Relay() = default;

std::shared_ptr<Relay::Run> Relay::run_named(const std::string& name) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Run>& place = runs_[name];
  if (!place) place = std::make_shared<Run>();
  std::shared_ptr<Run> run = place;
  run->last_use = ++uses_;
  if (runs_.size() <= kMaxRuns) return run;
  const auto idlest = runs_.extract(
      std::ranges::min_element(runs_, {}, [](const auto& one) { return one.second->last_use; }));
  lock.unlock();
  const std::scoped_lock closing(idlest.mapped()->mutex);
  idlest.mapped()->close();
  return run;
}

Json Relay::write(const std::string& name, const Json& metadata) {
  const Json update = without_prefixes(metadata);
  const std::shared_ptr<Run> run = run_named(name);
  const std::scoped_lock lock(run->mutex);
  std::optional<Journal>& current = run->journal;
  try {
    if (current && (!current->exists() || (current->has_ended() && begins_training(update))))
      run->close();
    if (!current) {
      journal::Header header = journal::new_header(std::string(journal::kDefaultProject), name);
      header.writer = journal::kRelayWriter;
      header.attach = true;
      header.start_unix_ns = unix_ns();
      current.emplace(directory_, std::move(header));
    }
    current->write(update);
    return current->describe(metadata);
  } catch (const std::system_error&) {
    // It may end in half a record, so the next update begins another.
    current.reset();
    throw;
  }
}

Relay::Reply Relay::respond(const std::string& body) {
  const Json call = parse_python_json(body);
  const auto at = [&](const char* path) {
    const Json::json_pointer pointer(path);
    return call.contains(pointer) ? call[pointer] : Json();
  };
  if (to_text(at("/query")).find("updateRunMetadata") == std::string::npos)
    return graphql_error(400, "stepwatch answers only the mutation UpdateRunMetadata");
  const Json names = at("/variables/getRunsData/filters/name/in");
  const Json metadata = at("/variables/updateRunMetadataData/metadata");
  if (!names.is_array() || names.size() != 1 || !names[0].is_string() || !metadata.is_object())
    return graphql_error(400, "UpdateRunMetadata takes one run's name and an object of metadata");
  const std::string run = names[0];
  if (run.empty() || run.size() > journal::kMaxNameBytes)
    return graphql_error(400,
                         fmt::format("a run's name has 1 to {} bytes", journal::kMaxNameBytes));

  try {
    return {200, to_text({{"data", {{"updateRunMetadata", Json::array({write(run, metadata)})}}}})};
  } catch (const std::system_error& error) {
    return graphql_error(503, error.what());
  }
}

}  // namespace stepwatch::ingest
