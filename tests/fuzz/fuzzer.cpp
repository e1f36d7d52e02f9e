// libFuzzer's entry, for the target that FUZZ_TARGET names.
#include "base/text.h"
#include "fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  static const auto kTarget =
      stepwatch::test::fuzz_targets().at(stepwatch::environment("FUZZ_TARGET").value_or(""));
  kTarget({bytes, size});
  return 0;
}
