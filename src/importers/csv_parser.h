#pragma once

#include <csv.h>

#include <functional>
#include <string>
#include <vector>

namespace stepwatch::importers {

// libcsv, with the number of the line on which each row begins. Blank rows are skipped.
class CsvParser {
 public:
  static constexpr size_t kMaxRowBytes = 1 << 20;
  using OnRow = std::function<void(const std::vector<std::string>& cells, size_t line)>;

  CsvParser(char separator, OnRow on_row);
  CsvParser(const CsvParser&) = delete;
  CsvParser& operator=(const CsvParser&) = delete;
  ~CsvParser() { csv_free(&parser_); }

  // Returns false if a row is longer than kMaxRowBytes. Passes on what `on_row` throws.
  bool feed(std::string_view bytes);

  // Returns false if the input ends within quotes.
  bool finish();

  size_t line_of_current_row() const { return row_line_; }

 private:
  static void end_cell(void* text, size_t size, void* self);
  static void end_row(int terminator, void* self);
  void deliver_row();

  csv_parser parser_{};
  OnRow on_row_;
  std::vector<std::string> cells_;
  bool row_ended_ = false;
  size_t line_ = 1;
  size_t row_line_ = 1;
  size_t row_bytes_ = 0;
  char last_byte_ = 0;
};

}  // namespace stepwatch::importers
