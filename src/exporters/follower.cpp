#include "exporters/follower.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/text.h"
#include "journal/layout.h"
#include "journal/names.h"
#include "journal/sealing.h"

namespace stepwatch::exporters {
namespace {

using journal::kAbsent;
using journal::RecordType;
using Kind = Sample::Kind;

// In place of an offset.
constexpr const char* kDone = "done";

// What is for people to read, and has no place on a time axis.
bool is_attachment(const std::string& event) {
  return event == "table" || event == "stack" || event == "gpu" || event == "flight_recorder" ||
         event == "export_incomplete";
}

}  // namespace

void Follower::read(Json& memory, const std::function<void(const Sample&)>& visit,
                    const std::function<bool()>& is_full) {
  const std::vector<std::string> names = journal::list_journals(folder_);
  has_more_ = may_grow_ = false;
  // Each read begins where the last stopped, so that a busy journal starves no other.
  for (size_t count = 0; count < names.size(); ++count, ++first_) {
    if (is_full()) {
      has_more_ = may_grow_ = true;
      return;
    }
    const std::string& name = names[first_ % names.size()];
    if (memory["offsets"][name] == kDone) continue;
    if (read_journal(name, memory, visit, is_full)) {
      may_grow_ = true;
    } else {
      memory["offsets"][name] = kDone;
      sources_.erase(name);
    }
  }
}

// Returns whether the journal may hold more later.
bool Follower::read_journal(const std::string& name, Json& memory,
                            const std::function<void(const Sample&)>& visit,
                            const std::function<bool()>& is_full) {
  const fs::path path = folder_ / name;
  const Json saved = memory["offsets"][name];
  const bool sealed = journal::is_fully_sealed(path);
  if (saved.is_null() && sealed && modified_unix_ns(path) < since_unix_ns_) return false;
  if (!sources_.contains(name)) {
    auto header = journal::read_header(path);
    if (!header) return !sealed;
    if (header->writer == journal::kImportWriter || (host_ && header->machine.host != *host_))
      return false;
    sources_.emplace(name, Source{std::move(*header)});
  }
  Source& source = sources_.at(name);
  const bool arriving = fs::exists(journal::arriving_marker(path));
  const bool is_dead = liveness(source.header.machine, source.header.process,
                                source.header.start_unix_ns) == Liveness::kDead;
  const auto writer =
      arriving ? journal::WriterState::kBeingShipped : journal::WriterState::kMayBeAlive;
  journal::Offset offset =
      saved.is_null() ? journal::Offset() : journal::Offset{saved.at(0), saved.at(1)};

  if (offset.byte > 0 && source.names_known_to != offset) {
    Json unused;
    journal::Offset start{offset.segment, 0};
    journal::read_segment(
        path, start, writer, {.on_record = [&](const journal::Record& record) {
          if (record.type == RecordType::kNames || record.type == RecordType::kEnd)
            decode(source, record, unused, visit);
        }});
  }
  const journal::Visitor visitor{
      .on_record = [&](auto& record) { decode(source, record, memory, visit); }};
  bool more = true;
  while (more && !is_full()) more = journal::read_segment(path, offset, writer, visitor);
  source.names_known_to = offset;
  memory["offsets"][name] = {offset.segment, offset.byte};
  has_more_ |= more;
  return more || arriving || !(is_dead || (sealed && source.has_ended));
}

bool Follower::wants(Source& source, std::string_view key) const {
  const auto known = source.wanted.find(key);
  if (known != source.wanted.end()) return known->second;
  return source.wanted[std::string(key)] =
             spec_.wants(key) && !matches_any(source.header.ignore_keys, key);
}

void Follower::decode(Source& source, const journal::Record& record, Json& memory,
                      const std::function<void(const Sample&)>& visit) const {
  const journal::Header& header = source.header;
  const auto emit = [&](Kind kind, int32_t about, std::string_view key, int64_t step,
                        int64_t unix_ns, double value) {
    const int rank = about == journal::kAboutWriter ? header.rank.value_or(0) : about;
    visit(
        {kind, header, rank >= 0 ? std::optional(rank) : std::nullopt, key, step, unix_ns, value});
  };
  std::string_view payload = record.payload;
  if (record.type == RecordType::kNames) {
    auto names = journal::decode_names(payload);
    if (!names) return;
    for (std::string& name : *names) name = valid_utf8(name);
    source.names[load<journal::NamesHead>(payload.data()).id] = std::move(*names);
  } else if (record.type == RecordType::kPoints) {
    const auto head = take<journal::PointsHead>(payload);
    if (!head) return;
    for (const std::string& key : source.names[head->names]) {
      const auto value = take<double>(payload);
      if (value && wants(source, key))
        emit(Kind::kMetric, head->about, key, head->step, head->unix_ns, *value);
    }
  } else if (record.type == RecordType::kSpan) {
    const auto span = take<journal::Span>(payload);
    if (!span || (span->start.flags & journal::kInterrupted) != 0) return;
    const std::vector<std::string>& names = source.names[span->start.names];
    const bool is_step = span->start.kind == journal::SpanKind::kStep;
    if (!is_step && names.empty()) return;
    const std::string key = is_step ? journal::kStepSeries : journal::series_of_phase(names[0]);
    if (wants(source, key))
      emit(Kind::kMetric, journal::kAboutWriter, key, span->start.step, span->end_unix_ns(),
           to_seconds(span->total.wall_ns));
  } else if (record.type == RecordType::kHeartbeat) {
    const auto beat = take<journal::Heartbeat>(payload);
    if (beat && !header.attach && header.parent_journal.empty() &&
        !matches_any(spec_.ignore, "heartbeat"))
      emit(Kind::kHeartbeat, journal::kAboutWriter, "heartbeat", kAbsent, beat->unix_ns, 1);
  } else if (record.type == RecordType::kDocument) {
    const auto head = take<journal::DocumentHead>(payload);
    const Json document = parse_json(payload);
    if (!head || !document.is_object()) return;
    if (head->kind == journal::DocumentKind::kDefinition) memory["definitions"].update(document);
    const Json name = document.value("name", Json());
    if (head->kind == journal::DocumentKind::kEvent && name.is_string() && !is_attachment(name) &&
        !matches_any(spec_.ignore, "event/" + name.get<std::string>())) {
      emit(Kind::kEvent, head->about, name.get_ref<const std::string&>(), head->step, head->unix_ns,
           head->step == kAbsent ? 0 : static_cast<double>(head->step));
    }
  } else if (record.type == RecordType::kEnd) {
    source.has_ended = true;
  }
}

}  // namespace stepwatch::exporters
