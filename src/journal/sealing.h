// Sealed segments: the same bytes as the raw segment, in blocks that decode independently.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/file.h"
#include "journal/format.h"
#include "journal/framing.h"

namespace stepwatch::journal {

inline constexpr size_t kMaxSealedBytes = 2 * kMaxSegmentBytes;

// A file that a later release wrote.
class NewerFormat : public Error {
 public:
  using Error::Error;
};

// Throws NewerFormat if `bytes`, the start of the file at `path`, declare a later version.
void refuse_newer_version(std::string_view bytes, const fs::path& path);

void write_sealed(const fs::path& journal, uint32_t segment, std::string_view raw);

// Is shown the very bytes that are about to be sealed.
using SealingWitness = std::function<void(std::string_view raw)>;

// Replaces a raw segment that nobody writes any more by its sealed form, less the reserved space
// that was never used. Safe to repeat, also at the same time in another process.
void seal_segment(const fs::path& journal, uint32_t segment, const SealingWitness& witness = {});

// Seals every raw segment of a journal whose writer is gone, and removes the unused ones.
void seal_abandoned(const fs::path& journal);

// Whether it has segments, all of them are sealed, and it is not being shipped here.
bool is_fully_sealed(const fs::path& journal);

// The raw bytes. Those of a damaged or missing block read as 0xFF, which is never a record.
std::string unseal(const File& file);
std::string unseal(std::string_view sealed, const fs::path& path);

}  // namespace stepwatch::journal
