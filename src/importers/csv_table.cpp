#include "importers/csv_table.h"

#include <fcntl.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "importers/csv_parser.h"

namespace stepwatch::importers {
namespace {

constexpr size_t kCsvChunkBytes = 1 << 20;
constexpr size_t kHeaderWithinBytes = 64 << 10;

std::string without_hard_spaces(std::string text) {
  for (const std::string_view space : {"\u00A0", "\u202F"}) {
    for (size_t at = 0; (at = text.find(space, at)) != std::string::npos;)
      text.replace(at, space.size(), " ");
  }
  return std::string(trim(text));
}

// Whether the digits are in threes after the first group, as in 12,345,678.
bool is_grouped(std::string_view number, char mark) {
  const auto groups = split(number.substr(number.starts_with('-') ? 1 : 0), {&mark, 1});
  const auto has_digits = [](std::string_view group, size_t least) {
    return group.size() >= least && group.size() <= 3 && parse_number<unsigned>(group);
  };
  return groups.size() > 1 && std::ssize(groups) == std::ranges::count(number, mark) + 1 &&
         has_digits(groups[0], 1) && groups[0][0] != '0' &&
         std::all_of(groups.begin() + 1, groups.end(),
                     [&](auto group) { return has_digits(group, 3); });
}

// Takes out the marks that can only be thousands separators.
std::string without_grouping(std::string number) {
  if (number.starts_with('+')) number.erase(0, 1);
  const size_t last_mark = number.find_last_of(".,");
  for (const char mark : {' ', '\'', ',', '.'}) {
    const bool is_last = last_mark != std::string::npos && number[last_mark] == mark;
    const std::string whole = is_last ? number : number.substr(0, last_mark);
    if ((!is_last || std::ranges::count(number, mark) > 1) && is_grouped(whole, mark)) {
      std::erase(number, mark);
      break;
    }
  }
  return number;
}

// A spreadsheet's error in the first column, such as #N/A, does not begin a comment.
bool is_comment(const std::vector<std::string>& cells) {
  return cells[0].starts_with("# ") || (cells[0].starts_with('#') && cells.size() == 1);
}

}  // namespace

std::string column_name(const std::string& title) {
  return fmt::format("{}", fmt::join(split(lower(without_hard_spaces(title)), " _-\t\r\n"), "_"));
}

CsvTable::CsvTable(const fs::path& path, const std::vector<ColumnNames>& layouts)
    : file_(open_input(path, kMaxFileBytes)) {
  find_header(layouts);
}

void CsvTable::find_header(const std::vector<ColumnNames>& layouts) {
  std::string start;
  file_.read_at(0, kHeaderWithinBytes, start);
  size_t most_found = 0;
  std::string nearest_miss;
  for (const char separator : {',', ';', '\t', '|'}) {
    CsvParser parser(separator, [&](const std::vector<std::string>& cells, size_t line) {
      std::vector<std::string> names;
      std::ranges::transform(cells, std::back_inserter(names), column_name);
      if (std::ssize(names) - std::ranges::count(names, "") < 2) return;  // a title
      for (size_t layout = 0; layout < layouts.size() && header_line_ == 0; ++layout) {
        ColumnNames missing = layouts[layout];
        const size_t found =
            std::erase_if(missing, [&](auto name) { return std::ranges::count(names, name) > 0; });
        if (!missing.empty()) {
          if (found <= most_found) continue;
          most_found = found;
          nearest_miss = fmt::format("line {}: the header has no column '{}'", line,
                                     fmt::join(missing, "' or '"));
          continue;
        }
        separator_ = separator;
        header_line_ = line;
        layout_ = layout;
        for (size_t i = 0; i < names.size(); ++i) {
          header_.push_back({without_hard_spaces(cells[i]), names[i]});
          if (!columns_.emplace(names[i], i).second) repeated_columns_.push_back(names[i]);
        }
      }
    });
    parser.feed(without_byte_order_mark(start));
    if (start.size() < kHeaderWithinBytes) parser.finish();
    if (header_line_ != 0) return;
  }
  std::vector<std::string> wanted;
  for (const ColumnNames& layout : layouts)
    wanted.push_back(fmt::format("({})", fmt::join(layout, ", ")));
  fail(
      "{}: {}; expected a UTF-8 table with a step column, which --step-column can name, or for "
      "timings the columns {}",
      file_.path().string(), nearest_miss.empty() ? "line 1: found no header" : nearest_miss,
      fmt::join(wanted, " or "));
}

std::string CsvTable::for_each_row(const std::function<void(const CsvRow&)>& visit,
                                   const std::function<void(uint64_t, uint64_t)>& on_progress) {
  const std::string path = file_.path().string();
  std::vector<std::string> header;
  size_t rows = 0;
  CsvParser parser(separator_, [&](const std::vector<std::string>& cells, size_t line) {
    if (line == header_line_) header = cells;
    // Tables that were joined end to end repeat their header.
    if (line <= header_line_ || cells == header || is_comment(cells)) return;
    if (cells.size() > header_.size()) {
      fail("{}: line {}: {} cells, but the header has {}{}", path, line, cells.size(),
           header_.size(), separator_ == ',' ? "; is there a decimal comma without quotes?" : "");
    }
    visit(CsvRow(*this, cells, line));
    ++rows;
  });

  uint64_t digest = 0;
  std::string chunk;
  for (size_t at = 0; chunk.clear(), file_.read_at(at, kCsvChunkBytes, chunk) > 0;
       at += chunk.size()) {
    on_progress(at, file_.size());
    digest = XXH3_64bits_withSeed(chunk.data(), chunk.size(), digest);
    if (!parser.feed(at == 0 ? without_byte_order_mark(chunk) : chunk)) {
      fail("{}: line {}: a row is longer than 1 MiB; is a quote left open?", path,
           parser.line_of_current_row());
    }
  }
  is_past_last_line_end_ = true;
  if (!parser.finish())
    fail("{}: line {}: a quote is never closed", path, parser.line_of_current_row());
  if (rows == 0) fail("{}: line {}: there are no rows under the header", path, header_line_);
  check_decimal_marks();
  return fmt::format("{:016x}", digest);
}

void CsvTable::check_decimal_marks() const {
  const bool point_is_usual = separator_ == ',' || !comma_.doubt;
  const bool comma_is_usual = separator_ == ';' && !point_.doubt;
  for (const auto& [own, other, is_usual] : {std::tuple(&comma_, &point_, comma_is_usual),
                                             std::tuple(&point_, &comma_, point_is_usual)}) {
    if (own->doubt && !own->certain && (other->certain || !is_usual)) {
      fail("{} could be a fraction or thousands; write numbers without thousands separators",
           *own->doubt);
    }
  }
}

void CsvTable::reject_repeated(std::string_view column) const {
  fail("{}: line {}: the header has the column '{}' twice", file_.path().string(), header_line_,
       column);
}

std::string_view CsvRow::text(std::string_view column) const {
  const auto found = table_.columns_.find(column);
  if (found == table_.columns_.end()) return {};
  if (std::ranges::count(table_.repeated_columns_, column) > 0) table_.reject_repeated(column);
  return text_at(found->second);
}

std::string_view CsvRow::required_text(std::string_view column) const {
  const std::string_view cell = text(column);
  if (cell.empty()) fail("{}: line {}: {} is empty", table_.file_.path().string(), line_, column);
  return cell;
}

double CsvRow::number(std::string_view column) const {
  const bool is_percentage = required_text(column).ends_with('%');
  const auto value = any_number(table_.place_of(column));
  if (!value || !std::isfinite(*value) || is_percentage) reject(column, "is not a number");
  return *value;
}

std::optional<double> CsvRow::any_number(size_t place) const {
  std::string cell(text_at(place));
  const bool is_percentage = cell.ends_with('%');
  if (is_percentage) cell.pop_back();
  if (cell.starts_with("\u2212")) cell.replace(0, 3, "-");
  if (cell.starts_with('(') && cell.ends_with(')')) cell = "-" + cell.substr(1, cell.size() - 2);
  if (cell.ends_with('-')) cell = "-" + cell.substr(0, cell.size() - 1);
  if (cell.find_first_not_of("0123456789.") != std::string::npos ||
      std::ranges::count(cell, '.') > 1) {
    cell = without_grouping(without_hard_spaces(std::move(cell)));
  }
  const size_t at = cell.find_first_of(".,");
  std::string plain = cell;
  if (at != std::string::npos) plain[at] = '.';
  const auto value = parse_number<double>(is_percentage ? plain + "e-2" : plain);
  if (value && at != std::string::npos) {
    auto& mark = cell[at] == '.' ? table_.point_ : table_.comma_;
    if (!mark.certain && !is_grouped(cell, mark.mark)) mark.certain = true;
    if (!mark.certain && !mark.doubt)
      mark.doubt = describe(table_.header_[place].name, text_at(place));
  }
  return value;
}

int64_t CsvRow::integer(std::string_view column) const {
  if (const auto plain = parse_number<int64_t>(text(column)); plain && *plain != INT64_MIN)
    return *plain;
  // Where commas separate cells they are not decimal marks, so within a whole number they separate
  // thousands.
  if (std::string digits(text(column)); table_.separator_ == ',' && is_grouped(digits, ',')) {
    std::erase(digits, ',');
    if (const auto value = parse_number<int64_t>(digits)) return *value;
  }
  const double value = number(column);
  if (value != std::floor(value) || std::abs(value) > 9e15) reject(column, "is not a whole number");
  return static_cast<int64_t>(value);
}

bool CsvRow::is_cut_short() const {
  return table_.is_past_last_line_end_ && cells_.size() < table_.header_.size();
}

std::string CsvRow::as_written() const {
  return fmt::to_string(fmt::join(cells_, std::string_view(&table_.separator_, 1)));
}

bool CsvRow::flag(std::string_view column) const {
  const std::string cell = lower(text(column));
  for (const std::string_view yes : {"1", "1.0", "true", "t", "yes", "y", "x"}) {
    if (cell == yes) return true;
  }
  for (const std::string_view no : {"", "0", "0.0", "false", "f", "no", "n"}) {
    if (cell == no) return false;
  }
  reject(column, "is neither true nor false");
}

std::string CsvRow::describe(std::string_view column, std::string_view cell) const {
  return fmt::format("{}: line {}: {} '{}'", table_.file_.path().string(), line_, column,
                     cell.substr(0, 60));
}

void CsvRow::reject(std::string_view column, std::string_view problem) const {
  fail("{} {}", describe(column, text(column)), problem);
}

}  // namespace stepwatch::importers
