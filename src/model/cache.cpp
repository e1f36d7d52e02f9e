#include "model/cache.h"

#include "base/bytes.h"
#include "reader_digest.h"  // made by scripts/reader_digest.py

namespace stepwatch::model {
namespace {

std::string label_for(int64_t version) {
  return std::string(bytes_of(version)) + STEPWATCH_READER_DIGEST + '\0';
}

Json load_cached(store::Store& store, int64_t run, const std::string& topic, int64_t version) {
  const std::string label = label_for(version);
  const auto bytes = store.cache_get(run, topic);
  if (!bytes || !bytes->starts_with(label)) return {};
  Json value = Json::from_msgpack(std::string_view(*bytes).substr(label.size()), /*strict=*/true,
                                  /*allow_exceptions=*/false);
  return value.is_discarded() ? Json() : std::move(value);
}

void save(store::Store& store, int64_t run, const std::string& topic, int64_t version,
          const Json& value) {
  constexpr size_t kMaxBytes = 1 << 20;
  std::string bytes = label_for(version);
  Json::to_msgpack(value, bytes);
  if (bytes.size() <= kMaxBytes) store.cache_put(run, topic, std::move(bytes));
}

}  // namespace

Json cache_get_if_closed(store::Store& store, const store::RunEntry& run,
                         const std::string& topic) {
  return run.closed_version == 0 ? Json() : load_cached(store, run.id, topic, run.closed_version);
}

void cache_put_if_closed(store::Store& store, const RunView& run, const std::string& topic,
                         const Json& value) {
  // A relayed run may be running although its journals are closed, as its server has restarted.
  if (run.closed_version != 0 && run.end_unix_ns())
    save(store, run.id, topic, run.closed_version, value);
}

std::optional<std::string> state_get(store::Store& store, const store::RunEntry& run,
                                     const std::string& topic) {
  const std::string label = label_for(0);
  auto bytes = store.state_get(run.id, topic);
  if (!bytes || !bytes->starts_with(label)) return std::nullopt;
  bytes->erase(0, label.size());
  return bytes;
}

void state_put(store::Store& store, const store::RunEntry& run, const std::string& topic,
               std::string_view bytes) {
  store.state_put(run.id, topic, label_for(0).append(bytes));
}

}  // namespace stepwatch::model
