#include "schema/frames.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace stepwatch::schema {
namespace {

// faulthandler writes `File "PATH", line N in NAME`. A traceback has a comma after the number.
Frames parse_frames(std::string_view text) {
  constexpr std::string_view kBeforeFile = "File \"";
  constexpr std::string_view kBeforeLine = "\", line ";
  constexpr std::string_view kBeforeFunction = " in ";
  Frames frames;
  for (std::string_view line : split(text, "\n")) {
    line.remove_prefix(std::min(line.find_first_not_of(" |"), line.size()));
    const size_t file_end = line.rfind(kBeforeLine);
    const size_t number_end = line.find(kBeforeFunction, file_end);
    if (!line.starts_with(kBeforeFile) || number_end == line.npos || file_end < kBeforeFile.size())
      continue;
    // Python 3.13 and later show a frame of their own around a call of __init__.
    if (line.starts_with("File \"__init__\"")) continue;
    frames.push_back({std::string(line.substr(kBeforeFile.size(), file_end - kBeforeFile.size())),
                      last_number_in(line.substr(file_end, number_end - file_end)).value_or(0),
                      std::string(trim(line.substr(number_end + kBeforeFunction.size())))});
  }
  return frames;
}

}  // namespace

Code code_in(std::string_view file) {
  // These parts of a path also tell a PyTorch or a stepwatch that runs from its source tree.
  static constexpr std::string_view kOfRuntime[] = {
      "-packages/torch/", "-packages/stepwatch/", "/torch/_",          "/torch/autograd/",
      "/torch/cuda/",     "/torch/distributed/",  "/torch/nn/",        "/torch/optim/",
      "/torch/utils/",    "/torchinductor_",      "/python/stepwatch/"};
  const auto has = [&](std::string_view part) { return file.find(part) != file.npos; };
  const bool is_generated = file.starts_with('<') && file != "<string>" && file != "<stdin>";
  if (is_generated || std::ranges::any_of(kOfRuntime, has)) return Code::kRuntime;
  if (has("/site-packages/") || has("/dist-packages/")) return Code::kPackage;
  // A script in bin/ without a suffix is the stub that pip writes for an installed program.
  const bool is_stub = has("/bin/") && !file.ends_with(".py");
  return is_stub || has("/lib/python3") || has("/lib64/python3") ? Code::kRuntime : Code::kOwn;
}

Frames own_frames(const Frames& frames) {
  Frames chosen;
  for (const Code wanted : {Code::kOwn, Code::kPackage}) {
    std::ranges::copy_if(frames, std::back_inserter(chosen),
                         [&](const Frame& frame) { return code_in(frame.file) == wanted; });
    if (!chosen.empty()) break;
  }
  return chosen;
}

Frames frames_in_dump(std::string_view dump) {
  const auto of_thread_at = [&](size_t start) {
    return start == dump.npos ? Frames()
                              : parse_frames(dump.substr(start, dump.find("\n\n", start) - start));
  };
  const Frames current = of_thread_at(dump.find("Current thread "));
  return current.empty() ? of_thread_at(dump.rfind("(most recent call first):")) : current;
}

Frames frames_in_traceback(std::string_view traceback) {
  const size_t last = traceback.rfind("\nTraceback (most recent call last):");
  Frames frames = parse_frames(traceback.substr(last == traceback.npos ? 0 : last));
  std::ranges::reverse(frames);
  return frames;
}

Frames frames_in_worker_dump(std::string_view dump) {
  Frames frames = frames_in_dump(dump);
  frames.erase(std::ranges::find(frames, "_worker_loop", &Frame::function), frames.end());
  return frames;
}

std::string describe(const Frame& frame) {
  return fmt::format("`{}` ({}:{})", frame.function, frame.file.substr(frame.file.rfind('/') + 1),
                     frame.line);
}

}  // namespace stepwatch::schema
