// The environment variables through which `stepwatch run` reaches the job's processes, apart from
// the settings in settings.h.
#pragma once

#include <string_view>

namespace stepwatch::schema::variable {

inline constexpr std::string_view kLogs = "STEPWATCH_LOGS";
inline constexpr std::string_view kMirror = "STEPWATCH_MIRROR";
inline constexpr std::string_view kGroup = "STEPWATCH_GROUP";
inline constexpr std::string_view kTags = "STEPWATCH_TAGS";      // a JSON list
inline constexpr std::string_view kConfig = "STEPWATCH_CONFIG";  // a JSON object
inline constexpr std::string_view kSampling = "STEPWATCH_SAMPLING";
inline constexpr std::string_view kQuiet = "STEPWATCH_QUIET";
inline constexpr std::string_view kOnHang = "STEPWATCH_ON_HANG";
inline constexpr std::string_view kHangCommand = "STEPWATCH_HANG_COMMAND";
// A random id of the `stepwatch run --new` that started the job. Not for users.
inline constexpr std::string_view kNewRun = "_STEPWATCH_NEW";
// The socket of the process that prints the verdict. Not for users.
inline constexpr std::string_view kVerdictAddress = "_STEPWATCH_VERDICT";

}  // namespace stepwatch::schema::variable
