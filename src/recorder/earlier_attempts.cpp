#include "recorder/earlier_attempts.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>

#include "base/server_address.h"
#include "journal/decoder.h"
#include "journal/layout.h"
#include "recorder/helper_thread.h"

namespace stepwatch::recorder {
namespace {

// By their start.
using Journals = std::multimap<int64_t, fs::path, std::greater<>>;

Journals other_journals(const journal::Header& own, int rank, const fs::path& directory) {
  const fs::path run =
      journal::runs_folder(directory) / journal::run_folder_name(own.project, own.name);
  const std::string prefix = fmt::format("rank{}-", rank);
  Journals journals;
  for (const std::string& name : journal::list_journals(run)) {
    if (!name.starts_with(prefix) || name == own.folder_name()) continue;
    const auto header = journal::read_header(run / name);
    if (header && !header->attach && header->parent_journal.empty()) {
      journals.emplace(header->start_unix_ns, run / name);
    }
  }
  return journals;
}

std::optional<int64_t> last_step_in(const fs::path& journal) {
  std::optional<int64_t> step;
  const journal::Handlers handlers{
      .on_span = [&](const journal::Span& span, const journal::Names*) {
        if (span.start.kind == journal::SpanKind::kStep &&
            (span.start.flags & journal::kInterrupted) == 0)
          step = span.start.step;
      }};
  journal::Decoder decoder;
  const std::vector<uint32_t> segments = journal::list_segments(journal);
  for (auto segment = segments.rbegin(); segment != segments.rend() && !step; ++segment) {
    journal::Offset offset{*segment, 0};
    journal::read_segment(journal, offset, journal::WriterState::kMayBeAlive,
                          decoder.visitor(handlers));
  }
  return step;
}

}  // namespace

JournalTail tail_of(const fs::path& journal) {
  JournalTail tail;
  // The last segment may be a spare that was never begun.
  const std::vector<uint32_t> segments = journal::latest_segments(journal);
  if (segments.empty()) return tail;
  journal::Offset offset{segments.front(), 0};
  const journal::Handlers handlers{
      .on_span_start =
          [&](const journal::SpanStart& start, const journal::Names*) {
            tail.was_signalled &= start.kind != journal::SpanKind::kStep;
          },
      .on_heartbeat =
          [&](const journal::Heartbeat& beat) { tail.heartbeat_unix_ns = beat.unix_ns; },
      .on_signal = [&](const journal::Signal&) { tail.was_signalled = true; },
      .on_end = [&](const journal::End& end) { tail.outcome = end.outcome; }};
  journal::read_journal(journal, offset, journal::WriterState::kMayBeAlive,
                        journal::Decoder().visitor(handlers));
  return tail;
}

bool finished_before(const journal::Header& header, const fs::path& directory) {
  const Journals journals = other_journals(header, header.rank.value_or(0), directory);
  return !journals.empty() &&
         tail_of(journals.begin()->second).outcome == journal::Outcome::kFinished;
}

std::optional<EarlierProgress> earlier_progress(const RunSetup& setup) {
  constexpr std::chrono::seconds kDeadline{2};
  if (setup.disabled) return std::nullopt;
  const auto answer = std::make_shared<EarlierProgress>();
  const auto found = within_deadline(kDeadline, [setup, answer] {
    // What a server already has is for the caller to ask it.
    const fs::path& directory =
        is_server_address(setup.header.destination) ? setup.spool : setup.directory;
    for (const auto& [start, journal] : other_journals(setup.header, 0, directory)) {
      if (const auto step = last_step_in(journal)) {
        *answer = {*step, tail_of(journal).outcome == journal::Outcome::kFinished, start};
        return true;
      }
    }
    return false;
  });
  return found.value_or(false) ? std::optional(*answer) : std::nullopt;
}

}  // namespace stepwatch::recorder
