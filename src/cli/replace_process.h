#pragma once

#include <string>
#include <vector>

namespace stepwatch::cli {

// The command takes this process's place, and with it its signals and exit code. If it cannot, this
// says why and returns the status that a shell would.
int replace_process(std::vector<std::string> command);

}  // namespace stepwatch::cli
