// Each takes any bytes, and may do anything but crash, hang, or throw what its parser does not
// declare. tests/fuzz/inputs/<target> has its seeds and every input that once broke it.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/error.h"

namespace stepwatch::test {

template <typename Work>
void allow_refusal(const Work& work) {
  try {
    work();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

void fuzz_wandb(std::string_view bytes);
void fuzz_import(std::string_view bytes);
void fuzz_text(std::string_view bytes);

const std::map<std::string, void (*)(std::string_view)>& fuzz_targets();

}  // namespace stepwatch::test
