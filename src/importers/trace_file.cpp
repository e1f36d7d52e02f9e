#include "importers/trace_file.h"

#include <zlib.h>

#include <cmath>
#include <memory>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "journal/header.h"

namespace stepwatch::importers {
namespace {

constexpr size_t kMaxTraceBytes = size_t{4} << 30;
constexpr size_t kTraceChunkBytes = 1 << 16;

// The bytes of a file, unpacked if it is gzipped.
class Unpacked final : public std::streambuf {
 public:
  explicit Unpacked(const fs::path& path) : path_(path) {
    open_input(path, kMaxTraceBytes);
    file_.reset(gzopen(path.c_str(), "rbe"));
  }

 private:
  int_type underflow() override {
    const int size = gzread(file_.get(), chunk_.data(), kTraceChunkBytes);
    if (size <= 0) return traits_type::eof();
    total_ += size;
    if (total_ > kMaxTraceBytes) fail("{}: a trace may have 4 GiB at most, unpacked", path_);
    setg(chunk_.data(), chunk_.data(), chunk_.data() + size);
    return traits_type::to_int_type(chunk_[0]);
  }

  std::string path_;
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_{nullptr, gzclose};
  std::string chunk_ = std::string(kTraceChunkBytes, '\0');
  size_t total_ = 0;
};

std::optional<double> number_at(const Json& object, const char* key) {
  if (!object.contains(key)) return std::nullopt;
  const auto number = object[key].is_string() ? parse_number<double>(text_field(object, key))
                                              : number_in(object[key]);
  return number && std::abs(*number) < 9e18 ? number : std::nullopt;
}

void add_host_event(std::string_view name, Interval time, Trace& trace) {
  constexpr std::string_view kStep = "ProfilerStep#";
  if (name.starts_with(kStep)) {
    if (const auto number = parse_number<int>(name.substr(kStep.size())))
      trace.steps[*number] = time;
  } else if (name.starts_with("enumerate(DataLoader)")) {
    trace.loading.push_back(time);
  } else if (name.starts_with("autograd::engine::evaluate_function")) {
    trace.backward.push_back(time);
  } else if (name.starts_with("Optimizer.step#")) {
    trace.updates.push_back(time);
  } else if (name.starts_with("gloo:") || name.starts_with("mpi:")) {
    trace.collectives.push_back(time);
  } else if (name.starts_with("aten::")) {
    trace.operators.push_back(time);
  }
}

void add_event(const Json& event, Trace& trace) {
  const auto start = number_at(event, "ts");
  const auto duration = number_at(event, "dur");
  if (!start || !duration || *duration < 0) return;
  const Interval time{*start, *start + *duration};
  const std::string category = lower(text_field(event, "cat"));
  const std::string name = text_field(event, "name");
  const auto launch = static_cast<int64_t>(
      event.contains("args") ? number_at(event["args"], "correlation").value_or(-1) : -1);
  if (category == "kernel" || category.ends_with("memcpy") || category.ends_with("memset")) {
    const std::string lowered = lower(name);
    trace.kernels.push_back(
        {time, launch,
         lowered.find("nccl") != std::string::npos || lowered.find("rccl") != std::string::npos});
  } else if (category.ends_with("runtime") || category.ends_with("driver")) {
    if (launch >= 0) trace.launches[launch] = *start;
  } else if (!category.starts_with("gpu")) {
    add_host_event(name, time, trace);
  }
}

void add_description(const Json& document, Trace& trace) {
  const auto rank = number_at(document.value("distributedInfo", Json()), "rank");
  if (rank && *rank >= 0 && *rank < journal::kMaxWorldSize) trace.rank = static_cast<int>(*rank);
  trace.host = text_field(document, "host_name").substr(0, 255);
  trace.base_unix_us = number_at(document, "baseTimeNanoseconds").value_or(0) / 1000;
  for (const Json& device : document.value("deviceProperties", Json()))
    trace.gpu_model = text_field(device, "name").substr(0, 255);
}

}  // namespace

bool is_trace_file(const fs::path& path) try {
  const std::string name = lower(path.filename().native());
  if (!name.ends_with(".json") && !name.ends_with(".gz")) return false;
  std::string start(kTraceChunkBytes, '\0');
  Unpacked(path).sgetn(start.data(), kTraceChunkBytes);
  return start.find(R"("traceEvents")") != std::string::npos ||
         start.find(R"("distributedInfo")") != std::string::npos ||
         start.find(R"("deviceProperties")") != std::string::npos;
} catch (const std::runtime_error&) {
  return false;
}

Trace read_trace(const fs::path& path) try {
  constexpr int kMaxDepth = 100;
  Trace trace;
  Unpacked bytes(path);
  std::istream stream(&bytes);
  // Each event is dropped once it has been noted, since a trace may have millions.
  const Json document =
      Json::parse(stream, [&](int depth, Json::parse_event_t what, const Json& value) {
        if (depth > kMaxDepth) fail("{}: this nests too deep to be a trace", path.string());
        if (depth != 2 || what != Json::parse_event_t::object_end || !value.contains("ph"))
          return true;
        add_event(value, trace);
        return false;
      });
  add_description(document, trace);
  return trace;
} catch (const Json::exception& error) {
  fail("{}: this trace is not valid JSON; was it cut short? {}", path.string(),
       std::string_view(error.what()).substr(0, 120));
}

}  // namespace stepwatch::importers
