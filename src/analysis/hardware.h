#pragma once

#include <span>
#include <vector>

#include "analysis/finding.h"
#include "analysis/run_record.h"

namespace stepwatch::analysis {

// The `system/` series that the analysis reads.
inline constexpr const char* kHardwareSeries[] = {
    "gpu_throttle_reasons", "gpu_sm_clock_MHz",    "gpu_temperature_C",
    "gpu_ecc_corrected",    "gpu_ecc_uncorrected", "job_cpu_throttled_percent"};

// One finding each for throttled GPUs, memory errors and XIDs.
std::vector<Finding> find_hardware_faults(std::span<const RankHardware> hardware);

// Adds what the readings say about the ranks that a `slow_rank` finding blames.
void add_hardware_evidence(std::span<const RankHardware> hardware, Finding& finding);

}  // namespace stepwatch::analysis
