#include "query/memo.h"

#include "base/bytes.h"

namespace stepwatch::query {
namespace {

std::string label_for(int64_t stamp) {
  return std::string(bytes_of(stamp)) + STEPWATCH_VERSION + '\0';
}

Json load(store::Store& store, int64_t run, const std::string& topic, int64_t stamp) {
  const std::string label = label_for(stamp);
  const auto bytes = store.recall(run, topic);
  if (!bytes || !bytes->starts_with(label)) return {};
  Json memo = Json::from_msgpack(std::string_view(*bytes).substr(label.size()), /*strict=*/true,
                                 /*allow_exceptions=*/false);
  return memo.is_discarded() ? Json() : std::move(memo);
}

void save(store::Store& store, int64_t run, const std::string& topic, int64_t stamp,
          const Json& memo) {
  constexpr size_t kMaxBytes = 1 << 20;
  std::string bytes = label_for(stamp);
  Json::to_msgpack(memo, bytes);
  if (bytes.size() <= kMaxBytes) store.remember(run, topic, std::move(bytes));
}

}  // namespace

Json recall(store::Store& store, const store::RunEntry& run, const std::string& topic) {
  return load(store, run.id, topic, 0);
}

void remember(store::Store& store, const store::RunEntry& run, const std::string& topic,
              const Json& memo) {
  save(store, run.id, topic, 0, memo);
}

Json recall_settled(store::Store& store, const store::RunEntry& run, const std::string& topic) {
  return run.settled_stamp == 0 ? Json() : load(store, run.id, topic, run.settled_stamp);
}

void remember_settled(store::Store& store, const RunView& run, const std::string& topic,
                      const Json& memo) {
  // A relayed run outlives its journals' writers, and ends by the clock.
  if (run.settled_stamp != 0 && run.end_unix_ns())
    save(store, run.id, topic, run.settled_stamp, memo);
}

}  // namespace stepwatch::query
