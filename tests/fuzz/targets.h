// Each takes any bytes, and may do anything but crash, hang, or throw what its parser does not
// declare. tests/fuzz/inputs/<target> has its seeds and every input that once broke it.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace stepwatch::test {

const std::map<std::string, void (*)(std::string_view)>& fuzz_targets();

}  // namespace stepwatch::test
