#include "agent/watch/source_lines.h"

#include <sstream>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "recorder/redact.h"
#include "schema/events.h"

namespace stepwatch::agent {
namespace {

constexpr size_t kMostLines = 2000;
constexpr size_t kLongestLine = 200;
constexpr size_t kLargestFile = 4 << 20;

}  // namespace

void SourceLines::note(const journal::Header& rank, const schema::Frames& frames) {
  const std::scoped_lock lock(mutex_);
  for (const schema::Frame& frame : schema::own_frames(frames)) {
    if (!frame.file.ends_with(".py") || noted_.size() == kMostLines ||
        !noted_.emplace(frame.file, frame.line).second)
      continue;
    Wanted& wanted = wanted_[frame.file];
    wanted.path = fs::path(fmt::format("/proc/{}/cwd", rank.process.pid)) / frame.file;
    wanted.started_unix_ns = rank.start_unix_ns;
    wanted.lines.insert(frame.line);
  }
}

void SourceLines::save() {
  std::unique_lock lock(mutex_);
  const std::map<std::string, Wanted> files = std::exchange(wanted_, {});
  lock.unlock();
  for (const auto& [file, wanted] : files) {
    try {
      if (modified_unix_ns(wanted.path) <= wanted.started_unix_ns) save_lines(file, wanted);
    } catch (const std::exception& error) {
      logging::debug("no lines of {} are saved: {}", file, error.what());
    }
  }
}

void SourceLines::save_lines(const std::string& file, const Wanted& wanted) {
  std::string content;
  open_input(wanted.path, kLargestFile).read_at(0, kLargestFile, content);
  std::istringstream stream(content);
  Json lines = Json::object();
  int number = 0;
  for (std::string line; std::getline(stream, line);) {
    if (wanted.lines.contains(++number))
      lines[std::to_string(number)] = recorder::redact_text(trim(line)).substr(0, kLongestLine);
  }
  journal_->event(journal::kAboutHost, journal::kAbsent, schema::event::kSourceLines,
                  {{"file", file}, {"lines", lines}});
}

}  // namespace stepwatch::agent
