// NVIDIA's XID error codes.
#pragma once

#include <fmt/format.h>

#include <string>

namespace stepwatch::analysis {

// False for the codes that a program's own fault, or its being stopped, usually raises.
inline bool is_hardware_xid(int64_t code) {
  return code != 13 && code != 31 && code != 43 && code != 45;
}

inline std::string describe_xid(int64_t code) {
  constexpr std::pair<int64_t, const char*> kMeanings[] = {
      {13, "an exception in a kernel"},  {31, "a bad memory access"},
      {43, "processing was stopped"},    {48, "a double-bit ECC error"},
      {63, "a memory row was remapped"}, {64, "a row could not be remapped"},
      {74, "an NVLink error"},           {79, "the GPU fell off the bus"},
      {94, "a contained ECC error"},     {95, "an uncontained ECC error"},
      {119, "a firmware timeout"}};
  for (const auto& [known, meaning] : kMeanings) {
    if (known == code) return fmt::format("XID {} ({})", code, meaning);
  }
  return fmt::format("XID {}", code);
}

}  // namespace stepwatch::analysis
