#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.h"
#include "query/across_ranks.h"
#include "query/parameters.h"
#include "query/table.h"

namespace stepwatch::query {

// A run or a key that does not exist.
class NotFound : public Error {
 public:
  using Error::Error;
};

// Any store can be asked in SQLite's dialect, which then reads the points here and not in an
// engine.
enum class Dialect { kOfStore, kSqlite };

// Everything that the command line and Python ask of a run directory or a server. Each call sees
// the latest data. A run is given as `name` or `project/name`. Throws Error.
class Reader {
 public:
  virtual ~Reader() = default;

  // The directory or the address.
  virtual std::string place() const = 0;

  virtual Table sql(const std::string& query, const std::vector<Cell>& parameters = {},
                    const std::function<bool()>& interrupted = {},
                    Dialect dialect = Dialect::kOfStore) = 0;

  Table portable_sql(const std::string& query, const std::vector<Cell>& parameters = {}) {
    return sql(query, parameters, {}, Dialect::kSqlite);
  }

  // One of the questions in questions.cpp, about the parameter `run`.
  virtual Json report(const std::string& question, const Parameters& parameters) = 0;
  virtual Table table(const std::string& question, const Parameters& parameters) = 0;

  // Without `keys`, all that the job logged; they are then filled in.
  virtual History history(const std::string& run,
                          std::optional<std::vector<std::string>>& keys) = 0;

  // What `check --json` prints, for these runs or else all.
  virtual Json check(const std::vector<std::string>& runs) = 0;

  // Deletes all of the runs or none, and returns their full names.
  virtual std::vector<std::string> remove(const std::vector<std::string>& runs, bool force) = 0;

  // Journals that the calls so far had to skip, in whole or in part. Each is returned once.
  std::vector<std::string> take_warnings() { return std::exchange(warnings_, {}); }

 protected:
  void warn(std::string warning) {
    constexpr size_t kMaxWarnings = 10;
    if (warnings_.size() < kMaxWarnings && std::ranges::count(warnings_, warning) == 0)
      warnings_.push_back(std::move(warning));
  }

 private:
  std::vector<std::string> warnings_;
};

}  // namespace stepwatch::query
