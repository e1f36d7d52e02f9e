// The end of shipping: pieces into a run directory.
#pragma once

#include <set>
#include <string>

#include "journal/pieces.h"

namespace stepwatch::journal {

enum class Sync { kEverything, kFinalSegments };

// Puts each byte where it is in the original, so receiving it again, or in two processes at once,
// doubles nothing. Pieces of deleted runs are dropped. Returns the journals that were not stored,
// because they lack the earlier part of a segment. Failures throw.
std::set<std::string> receive(const fs::path& directory, const Shipment& shipment, Sync sync);

}  // namespace stepwatch::journal
