// Keeps two jobs that run at the same time under one name from becoming attempts of one run.
#pragma once

#include "base/file.h"
#include "journal/header.h"

namespace stepwatch::recorder {

// The header's name or, while another job is recording under that, NAME-2 and so on. All ranks of a
// launch get the same answer. It may watch another host's journal for some seconds. Throws.
std::string claim_name(journal::Header own, const fs::path& directory);

}  // namespace stepwatch::recorder
