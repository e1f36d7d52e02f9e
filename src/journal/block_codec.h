// Codec::kColumns: a run of intact records, stored as columns and without their checksums.
#pragma once

#include <span>
#include <string>

#include "journal/columns.h"
#include "journal/framing.h"

namespace stepwatch::journal {

std::string pack_records(std::span<const Record> records, Packer& packer);

// Rebuilds the framed records that filled `raw`, which began at `position` in its segment.
// Throws Error unless they fill it exactly.
void unpack_records(std::string_view packed, size_t position, std::span<char> raw);

}  // namespace stepwatch::journal
