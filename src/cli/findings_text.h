#pragma once

#include "base/json.h"

namespace stepwatch::cli {

std::string verdict_of(const Json& diagnosis);

// One finding of `diagnose --json`, as its first lines or with its evidence and advice too.
void print_finding(const Json& finding, bool in_full);

void print_goodput(const Json& goodput);

}  // namespace stepwatch::cli
