#include "store/journal_indexer.h"

#include <bit>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "journal/names.h"

namespace stepwatch::store {
namespace {

using journal::kAbsent;
using journal::RecordType;
using journal::SpanKind;

constexpr size_t kMaxBufferedWords = size_t{4} << 20;
constexpr size_t kMaxDamageShown = 3;

int64_t own_part(int64_t total, int64_t nested) {
  return total < 0 ? -1 : total - std::clamp<int64_t>(nested, 0, total);
}

}  // namespace

JournalIndexer::JournalIndexer(JournalSink& sink) : sink_(sink) {
  JournalSink::Saved saved = sink_.load();
  saved_state_ = std::move(saved.state);
  state_ = decode_state(saved_state_);
  records_at_start_ = state_.records;
  if (!saved.header.empty()) header_ = journal::decode_header(saved.header);
}

journal::Visitor JournalIndexer::visitor() {
  return {.on_record = [this](const journal::Record& record) { add(record); },
          .on_damage = [this](const journal::Damage& damage) { add_damage(damage); }};
}

void JournalIndexer::add(const journal::Record& record) {
  ++state_.records;
  std::string_view payload = record.payload;
  switch (record.type) {
    case RecordType::kHeader:
      add_header(payload);
      break;
    case RecordType::kNames:
      add_names(payload);
      break;
    case RecordType::kPoints:
      add_points(payload);
      break;
    case RecordType::kSpanStart:
      add_span_start(payload);
      break;
    case RecordType::kSpan:
      add_span(payload);
      break;
    case RecordType::kDocument:
      add_document(payload);
      break;
    case RecordType::kProgress:
      if (const auto progress = take<journal::Progress>(payload)) state_.note_progress(*progress);
      break;
    case RecordType::kHeartbeat:
      state_.last_unix_ns = take<int64_t>(payload).value_or(state_.last_unix_ns);
      break;
    case RecordType::kDropped:
      state_.dropped = take<journal::Dropped>(payload).value_or(state_.dropped);
      break;
    case RecordType::kSignal:
      state_.signal = take<journal::Signal>(payload);
      state_.ending = state_.signal.has_value();
      break;
    case RecordType::kEnd:
      state_.end = take<journal::End>(payload);
      break;
    default:
      break;
  }
  if (buffered_words_ > kMaxBufferedWords) flush_blocks();
}

void JournalIndexer::add_header(std::string_view payload) {
  if (header_) return;
  header_ = journal::decode_header(payload);
  if (!header_) return;
  if (state_.last_unix_ns == 0) state_.last_unix_ns = header_->start_unix_ns;
  sink_.put_header(payload, *header_);
}

void JournalIndexer::add_names(std::string_view payload) {
  if (payload.size() < sizeof(journal::NamesHead)) return;
  const uint32_t id = load<journal::NamesHead>(payload.data()).id;
  if (!names_.contains(id)) sink_.put_names(id, payload);
}

const JournalIndexer::Names* JournalIndexer::names(uint32_t id) {
  if (const auto known = names_.find(id); known != names_.end()) return &known->second;
  const auto payload = sink_.names(id);
  auto list = payload ? journal::decode_names(*payload) : std::nullopt;
  if (!list || list->empty()) return nullptr;
  // Without the id, since a writer may give the same names a second one.
  const std::string_view content = std::string_view(*payload).substr(sizeof(uint32_t));
  buffered_words_ += content.size();
  return &(names_[id] = {std::move(*list), XXH3_64bits(content.data(), content.size())});
}

std::optional<std::string> JournalIndexer::key_of_span(BlockKind kind,
                                                       const std::string& phase) const {
  if (kind == BlockKind::kBetweenSteps) return std::nullopt;
  std::string key =
      kind == BlockKind::kStep ? journal::kStepSeries : journal::series_of_phase(phase);
  if (header_ && matches_any(header_->ignore_keys, key)) return std::nullopt;
  return key;
}

PendingBlock& JournalIndexer::block_for(BlockKind kind, int32_t about, const Names& names) {
  const auto layout = static_cast<int64_t>(
      names.hash ^ (uint64_t{static_cast<uint32_t>(about)} << 8 | static_cast<uint64_t>(kind)));
  const auto [entry, added] = blocks_.try_emplace(layout);
  PendingBlock& block = entry->second;
  if (!added) {
    if (block.rows() == kBlockRows) {
      buffered_words_ -= kBlockRows * block.columns.size();
      flush(block);
    }
    return block;
  }
  block = {.layout = layout, .kind = kind, .about = about};
  if (kind == BlockKind::kPoints) {
    for (const std::string& key : names.list) block.keys.emplace_back(valid_utf8(key));
    block.columns.resize(kAxisCount + block.keys.size());
  } else {
    block.phase = valid_utf8(names.list[0]);
    block.keys.push_back(key_of_span(kind, block.phase));
    block.columns.resize(size_t{kAxisCount} + kSpanDetailCount + 1);
  }
  return block;
}

void JournalIndexer::add_axes(PendingBlock& block, int64_t step, int64_t unix_ns) {
  block.columns[kStepAxis].push_back(step);
  block.columns[kTimeAxis].push_back(unix_ns);
  block.columns[kOrderAxis].push_back(state_.records);
  buffered_words_ += block.columns.size();
}

void JournalIndexer::add_points(std::string_view payload) {
  const auto head = take<journal::PointsHead>(payload);
  const Names* const keys = head ? names(head->names) : nullptr;
  if (keys == nullptr || payload.size() < keys->list.size() * sizeof(double)) {
    ++state_.unreadable_records;
    return;
  }
  PendingBlock& block = block_for(BlockKind::kPoints, head->about, *keys);
  add_axes(block, head->step, head->unix_ns);
  for (size_t i = 0; i < block.keys.size(); ++i) {
    block.columns[kAxisCount + i].push_back(load<uint64_t>(&payload[i * sizeof(double)]));
  }
  state_.last_unix_ns = head->unix_ns;
  if (state_.first_step == kAbsent) state_.last_move_unix_ns = head->unix_ns;
}

void JournalIndexer::add_span_start(std::string_view payload) {
  const auto start = take<journal::SpanStart>(payload);
  if (!start) return;
  const Names* const phase = start->kind == SpanKind::kPhase ? names(start->names) : nullptr;
  state_.note_span_start(*start, phase != nullptr ? phase->list[0] : std::string_view());
  state_.last_unix_ns = start->unix_ns;
}

void JournalIndexer::add_span(std::string_view payload) {
  static const Names kNoName{{""}, 0};
  const auto span = take<journal::Span>(payload);
  if (!span || span->start.kind > SpanKind::kBetweenSteps) return;
  const journal::SpanStart& start = span->start;
  state_.note_span_end(*span);
  const Names* const phase = start.kind == SpanKind::kPhase ? names(start.names) : &kNoName;
  if (phase == nullptr || span->total.wall_ns < 0) {
    ++state_.unreadable_records;
    return;
  }
  const BlockKind kind = start.kind == SpanKind::kPhase  ? BlockKind::kPhase
                         : start.kind == SpanKind::kStep ? BlockKind::kStep
                                                         : BlockKind::kBetweenSteps;
  PendingBlock& block = block_for(kind, journal::kAboutWriter, *phase);
  add_axes(block, start.step, start.unix_ns);
  const auto put = [&](size_t detail, int64_t word) {
    block.columns[kAxisCount + detail].push_back(word);
  };
  put(kFlags, start.flags);
  put(kDepth, start.depth);
  put(kNestedWallNs, std::clamp<int64_t>(span->nested.wall_ns, 0, span->total.wall_ns));
  put(kOwnCpuNs, own_part(span->total.cpu_ns, span->nested.cpu_ns));
  put(kOwnRunQueueNs, own_part(span->total.run_queue_ns, span->nested.run_queue_ns));
  put(kDeviceNs, span->device_ns);
  put(kMicrobatch, span->microbatch);
  put(kModelChunk, span->model_chunk);
  put(kWorkUnits, std::bit_cast<int64_t>(span->work_units));
  put(kSpanDetailCount, span->total.wall_ns);
  state_.last_unix_ns = span->end_unix_ns();
}

void JournalIndexer::add_document(std::string_view payload) {
  constexpr size_t kExceptionExcerpt = 300;
  const auto head = take<journal::DocumentHead>(payload);
  const Json document = parse_json(payload);
  if (!head || !document.is_object()) {
    ++state_.unreadable_records;
    return;
  }
  state_.last_unix_ns = head->unix_ns;
  if (head->kind != journal::DocumentKind::kEvent) {
    for (const auto& [key, value] : document.items()) {
      sink_.put_field(state_.records, head->kind, {key, head->unix_ns, to_text(value)});
    }
    return;
  }
  const std::string name = text_field(document, "name");
  const Json data = document.value("data", Json::object());
  sink_.put_event(state_.records, {head->about, head->step, head->unix_ns, name, to_text(data)});
  if (name == "exception") {
    state_.exception = (text_field(data, "class") + ": " + text_field(data, "message"))
                           .substr(0, kExceptionExcerpt);
  }
}

void JournalIndexer::add_damage(const journal::Damage& damage) {
  if (damage.kind == journal::Damage::Kind::kTornTail) return;
  if (++state_.damaged_places <= kMaxDamageShown) state_.damage.push_back(damage.describe());
}

void JournalIndexer::flush(PendingBlock& block) {
  if (block.rows() > 0) sink_.put_block(block);
  for (journal::Column& column : block.columns) column.clear();
}

void JournalIndexer::flush_blocks() {
  for (auto& [layout, block] : blocks_) flush(block);
  blocks_.clear();
  names_.clear();
  buffered_words_ = 0;
}

void JournalIndexer::save(bool closed) {
  // Batches of one catch-up follow each other closely, and show nothing about the writer.
  constexpr int64_t kSeparateReadsNs = 2 * kNanosPerSecond;
  flush_blocks();
  if (state_.records > records_at_start_) {
    const int64_t now = unix_ns();
    state_.seen_growing |=
        records_at_start_ > 0 && now - state_.grew_at_reader_unix_ns > kSeparateReadsNs;
    state_.grew_at_reader_unix_ns = now;
  }
  if (const std::string state = encode(state_); state != saved_state_ || closed)
    sink_.put_state(state_, state, closed);
}

}  // namespace stepwatch::store
