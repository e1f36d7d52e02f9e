#pragma once

#include <functional>
#include <string>
#include <vector>

namespace stepwatch::importers {

// Runs a module of the Python package, with the Python beside this program or else the one on PATH,
// and passes on each line that it prints. A line that begins with '!' is thrown as an Error.
void run_python_helper(const std::string& module, const std::vector<std::string>& arguments,
                       const std::function<void(std::string_view)>& on_line);

}  // namespace stepwatch::importers
