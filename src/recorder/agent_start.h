#pragma once

#include <string>

#include "base/file.h"

namespace stepwatch::recorder {

// A socket connected to the agent at the abstract `address`. Of the ranks that find none there, the
// one that binds the address starts it; the others' connections queue meanwhile. Throws.
Descriptor connect_or_start_agent(const std::string& address);

}  // namespace stepwatch::recorder
