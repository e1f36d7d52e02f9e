#include "store/store.h"

#include "base/text.h"
#include "store/clickhouse/clickhouse_store.h"
#include "store/sqlite/sqlite_store.h"

namespace stepwatch::store {

std::string store_address(const std::optional<std::string>& argument) {
  const std::string address(
      trim(argument ? *argument : environment("STEPWATCH_STORE").value_or("")));
  return lower(address) == "sqlite" ? "" : address;
}

std::unique_ptr<Store> Store::open(const Location& location, AwaitIndex await_index) {
  return location.address.empty() ? open_sqlite(location.directory, std::move(await_index))
                                  : clickhouse::open(location, std::move(await_index));
}

}  // namespace stepwatch::store
