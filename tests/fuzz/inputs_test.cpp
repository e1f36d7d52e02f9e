#include <gtest/gtest.h>

#include "fuzz/targets.h"
#include "support/files.h"

namespace stepwatch::test {
namespace {

TEST(FuzzInputs, NoSeedOrEarlierFindingBreaksItsTarget) {
  for (const auto& [name, target] : fuzz_targets()) {
    const fs::path folder = fs::path(STEPWATCH_FUZZ_INPUTS) / name;
    const std::vector<std::string> inputs = list_folder(folder);
    EXPECT_FALSE(inputs.empty()) << name;
    for (const std::string& input : inputs)
      EXPECT_NO_THROW(target(read_file(folder / input))) << name << "/" << input;
  }
}

}  // namespace
}  // namespace stepwatch::test
