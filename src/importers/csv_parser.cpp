#include "importers/csv_parser.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace stepwatch::importers {

CsvParser::CsvParser(char separator, OnRow on_row) : on_row_(std::move(on_row)) {
  csv_init(&parser_, CSV_REPALL_NL);
  csv_set_delim(&parser_, separator);
  csv_set_blk_size(&parser_, 64 << 10);
  // libcsv would take a separating tab for padding.
  csv_set_space_func(&parser_, [](unsigned char c) { return c == ' ' ? 1 : 0; });
}

void CsvParser::end_cell(void* text, size_t size, void* self) {
  static_cast<CsvParser*>(self)->cells_.emplace_back(trim({static_cast<char*>(text), size}));
}

void CsvParser::end_row(int /*terminator*/, void* self) {
  static_cast<CsvParser*>(self)->row_ended_ = true;
}

// Called from C++ and not from libcsv's callback, so that `on_row` may throw.
void CsvParser::deliver_row() {
  if (!std::exchange(row_ended_, false)) return;
  while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
  if (!cells_.empty()) on_row_(cells_, row_line_);
  cells_.clear();
  row_line_ = line_;
  row_bytes_ = 0;
}

bool CsvParser::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto line_end =
        std::ranges::find_if(bytes, [](char c) { return c == '\n' || c == '\r'; });
    const std::string_view piece = bytes.substr(0, line_end - bytes.begin() + 1);
    bytes.remove_prefix(piece.size());
    row_bytes_ += piece.size();
    if (row_bytes_ > kMaxRowBytes) return false;
    csv_parse(&parser_, piece.data(), piece.size(), end_cell, end_row, this);
    const bool completes_crlf = piece == "\n" && last_byte_ == '\r';
    last_byte_ = piece.back();
    if ((last_byte_ == '\n' || last_byte_ == '\r') && !completes_crlf) ++line_;
    deliver_row();
  }
  return true;
}

bool CsvParser::finish() { return feed("\n") && row_bytes_ == 0; }

}  // namespace stepwatch::importers
