#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

namespace stepwatch::query {

// What one question may take. A server sets lower ones.
struct Limits {
  size_t rows = SIZE_MAX;
  size_t result_bytes = size_t{4} << 30;
  size_t history_points = SIZE_MAX;
  size_t sql_memory_bytes = SIZE_MAX;  // heeded after `count_sql_memory`
  double sql_seconds = INFINITY;       // for an engine, which must stop by itself
};

// Makes SQLite count its memory by thread. Call it before anything else uses SQLite.
void count_sql_memory();

// While it lives, SQLite cannot take more than this much more on this thread.
class SqlMemoryCap {
 public:
  explicit SqlMemoryCap(size_t bytes);
  SqlMemoryCap(const SqlMemoryCap&) = delete;
  SqlMemoryCap& operator=(const SqlMemoryCap&) = delete;
  ~SqlMemoryCap();

  static bool was_reached();
};

}  // namespace stepwatch::query
