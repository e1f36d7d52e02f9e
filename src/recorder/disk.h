#pragma once

#include <memory>

#include "base/file.h"
#include "journal/sealing.h"
#include "journal/writer.h"

namespace stepwatch::recorder {

// How soon the next segment is likely to be full.
enum class Pace { kSteady, kBurst };

// What the recorder asks of a filesystem. Failures throw.
class Disk {
 public:
  virtual ~Disk() = default;

  virtual std::unique_ptr<journal::Segment> create_segment(const fs::path& journal, uint32_t number,
                                                           Pace pace) = 0;
  virtual void seal_segment(const fs::path& journal, uint32_t number,
                            const journal::SealingWitness& witness) = 0;
};

// Maps segments where reserved space is a guarantee, and writes them with pwrite elsewhere.
std::shared_ptr<Disk> real_disk();

std::unique_ptr<journal::Segment> create_mapped_segment(const fs::path& journal, uint32_t number,
                                                        Pace pace);
std::unique_ptr<journal::Segment> create_unmapped_segment(const fs::path& journal, uint32_t number);

// Makes mapped pages writable ahead of their use. Harmless on memory that has been unmapped.
void prefault(char* page_aligned, size_t bytes);

}  // namespace stepwatch::recorder
