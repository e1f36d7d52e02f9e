// The keys that stepwatch records itself, and what the name of a key can mean. docs/names.md states
// the same rules for users.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::schema::key {

// Followed by a name from schema/hardware.h. These series are ordered by time, not by step.
inline constexpr std::string_view kHardwarePrefix = "system/";
// Followed by a phase's name: its seconds in each step, by the host's clock or by the GPU's.
inline constexpr std::string_view kPhasePrefix = "phase/";
inline constexpr std::string_view kDevicePhasePrefix = "phase/device/";
inline constexpr std::string_view kDeviceOutsidePhases = "phase/device/other";
// Followed by a group's name: the seconds of each step that the rank waited in that group.
inline constexpr std::string_view kGroupWaitPrefix = "phase/group/";
inline constexpr std::string_view kDeviceGroupWaitPrefix = "phase/group/device/";
inline constexpr std::string_view kStepTime = "phase/step";

// Logged by the PyTorch adapter. The prefixes are followed by Composer's names for the same values.
inline constexpr std::string_view kBackwardLoss = "loss/backward";
inline constexpr std::string_view kGarbageCollectionSeconds = "gc/pause_seconds";
inline constexpr std::string_view kLearningRate = "optimizer/lr";
inline constexpr std::string_view kGradientNorm = "optimizer/grad_norm";
inline constexpr std::string_view kThroughputPrefix = "throughput/";
inline constexpr std::string_view kDeviceThroughputPrefix = "throughput/device/";
inline constexpr std::string_view kAllocatorPrefix = "memory/";
// In GB, and without what the allocator only keeps in reserve.
inline constexpr std::string_view kAllocatedMemory = "memory/current_allocated_mem";

// Numbers that are equal on two ranks if their weights are, or their models' inputs. All ranks take
// them at the same few steps.
inline constexpr std::string_view kFingerprintPrefix = "fingerprint/";
inline constexpr std::string_view kWeightsFingerprint = "fingerprint/weights";
inline constexpr std::string_view kInputsFingerprint = "fingerprint/inputs";

}  // namespace stepwatch::schema::key

// Entries of a run's metadata that readers derive from its progress.
namespace stepwatch::schema::metadata {

inline constexpr std::string_view kProgress = "training_progress";
inline constexpr std::string_view kSubProgress = "training_sub_progress";
inline constexpr std::string_view kSecondsRemaining = "time_remaining_seconds";

// The entries that say when a life-cycle event happened, and which checkpoint it was about.
inline std::string time_of(std::string_view event) { return std::string(event) + "_time"; }
inline std::string path_of(std::string_view event) { return std::string(event) + "_path"; }

}  // namespace stepwatch::schema::metadata

namespace stepwatch::schema {

inline bool is_hardware_key(std::string_view name) {
  return name.starts_with(key::kHardwarePrefix);
}
inline bool is_phase_key(std::string_view name) { return name.starts_with(key::kPhasePrefix); }
// A metric that the job logged, as opposed to a measurement of stepwatch's.
inline bool is_job_key(std::string_view name) {
  return !is_hardware_key(name) && !is_phase_key(name) &&
         !name.starts_with(key::kFingerprintPrefix);
}

inline std::string key_of_hardware(std::string_view name) {
  return std::string(key::kHardwarePrefix).append(name);
}

// The key of a phase's durations.
std::string key_of_phase(std::string_view phase);

// Whether the key is a loss of any kind, in training or in validation.
bool is_loss(std::string_view name);

// The key that is most likely the whole training loss, if any is a training loss at all.
std::optional<std::string> choose_loss_key(const std::vector<std::string>& keys);

// The key to show where there is room for one: the training loss, or else one with a known best.
std::optional<std::string> choose_headline_key(const std::vector<std::string>& keys);

// Whether the name is that of a loss in adversarial or reinforcement learning. Its target moves, so
// it need not fall.
bool has_moving_target(std::string_view name);

// For a key whose definition does not say which way is better.
bool lower_is_better(std::string_view name);
// The same as a definition's `best`: "min", "max", or empty where the name does not tell.
std::string_view best_by_name(std::string_view name);

}  // namespace stepwatch::schema
