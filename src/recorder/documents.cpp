#include "recorder/documents.h"

#include "base/error.h"
#include "base/text.h"
#include "journal/decoder.h"
#include "journal/writer.h"
#include "recorder/memory_use.h"
#include "recorder/redact.h"
#include "schema/causes.h"
#include "schema/events.h"
#include "schema/words.h"

namespace stepwatch::recorder {
namespace {

// Leaves room for an event's name and envelope.
constexpr size_t kMaxValueBytes = journal::kMaxDocumentBytes - 8 * journal::kMaxNameBytes;

Json parse_object(std::string_view text) {
  Json object = parse_json(text);
  if (!object.is_object()) fail("a value that is not a JSON object, or nests too deep, is ignored");
  return object;
}

std::string too_large(size_t bytes) { return fmt::format("<too large: {} bytes>", bytes); }

size_t drop_last_rows(Json& table) {
  Json rows = std::exchange(table["rows"], Json::array());
  const size_t omitted_earlier = table.value("omitted_rows", size_t{0});
  size_t bytes = to_text(table).size();
  size_t kept = 0;
  while (kept < rows.size() && (bytes += to_text(rows[kept]).size() + 1) < kMaxValueBytes - 64) {
    table["rows"].push_back(std::move(rows[kept++]));
  }
  table["omitted_rows"] = omitted_earlier + rows.size() - kept;
  return rows.size() - kept;
}

}  // namespace

Documents make_fields(std::string_view object, const std::vector<std::string>& ignore_keys) {
  Documents documents;
  Json fields = parse_object(object);
  redact_settings(fields);
  std::string members;
  const auto flush = [&] {
    if (!members.empty()) documents.texts.push_back("{" + std::exchange(members, "") + "}");
  };
  for (const auto& [key, value] : fields.get_ref<Json::object_t&>()) {
    if (matches_any(ignore_keys, key)) continue;
    std::string text = to_text(value);
    if (text.size() > kMaxValueBytes) {
      text = to_text(too_large(text.size()));
      ++documents.omitted;
    }
    const std::string member = to_text(key.substr(0, journal::kMaxNameBytes)) + ":" + text;
    if (members.size() + member.size() > kMaxValueBytes) flush();
    members += (members.empty() ? "" : ",") + member;
  }
  flush();
  return documents;
}

Documents make_event(std::string_view name, std::string_view data, int rank, Author author) {
  Documents documents;
  Json fields = parse_object(data);
  (name == schema::event::kTable ? redact_table : redact_data)(fields);
  if (name == schema::event::kException) fields.emplace("rank", rank);
  if (name == schema::event::kException && author == Author::kStepwatch &&
      schema::says_out_of_memory(text_field(fields, "class") + ": " +
                                 text_field(fields, "message")))
    fields["memory"] = memory_use_of_this_process();
  if (name == schema::event::kTable && fields.contains("rows") && fields["rows"].is_array() &&
      to_text(fields).size() > kMaxValueBytes) {
    documents.omitted = drop_last_rows(fields);
  }
  if (const size_t bytes = to_text(fields).size(); bytes > kMaxValueBytes) {
    fields = {{"omitted", too_large(bytes)}};
    ++documents.omitted;
  }
  const bool by_user = author == Author::kUser && schema::is_one_of(name, schema::event::kReserved);
  documents.texts.push_back(
      journal::encode_event(name.substr(0, journal::kMaxNameBytes), std::move(fields), by_user));
  return documents;
}

}  // namespace stepwatch::recorder
