#include "api/run_search.h"
#include "base/text.h"
#include "exporters/spec.h"
#include "fuzz/targets.h"
#include "model/config_values.h"
#include "net/url.h"
#include "recorder/capture/line_cutter.h"
#include "recorder/redact.h"
#include "schema/frames.h"
#include "schema/layout.h"

namespace stepwatch::test {

// All that reads a short text: what a job prints, a stack, a search, a setting.
void fuzz_text(std::string_view bytes) {
  recorder::LineCutter cutter;
  for (std::string_view rest = bytes; cutter.next_line(rest);) {
  }
  recorder::redact_text(bytes);
  if (Json data = parse_python_json(bytes); data.is_object()) recorder::redact_table(data);
  schema::frames_in_dump(bytes);
  schema::frames_in_traceback(bytes);
  schema::frames_in_worker_dump(bytes);
  net::parse_query(bytes);
  model::config_number(valid_utf8(bytes));
  allow_refusal([&] { schema::parse_members(bytes); });
  allow_refusal([&] { exporters::parse_specs(bytes); });
  allow_refusal([&] {
    api::RunSearch search(bytes);
    search.matches("run", [](const std::string& field) { return Json(field.size()); });
    search.not_understood();
  });
}

}  // namespace stepwatch::test
