#include "support/job_simulator.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace stepwatch::test {
namespace {

using analysis::Grid;
using Role = analysis::Phase::Role;

enum PhaseIndex : size_t { kData, kForward, kBackward, kSync, kOptimizer, kCheckpoint };
constexpr double kSeconds[] = {0.02, 0.3, 0.6, 0.05, 0.08, 5};

class Simulator {
 public:
  explicit Simulator(const Job& job)
      : job_(job), random_(job.seed), replicas_(job.ranks / job.stages) {
    for (size_t rank = 0; rank < job.ranks; ++rank) {
      timings_.ranks.push_back({static_cast<int>(rank),
                                job.stages > 1 ? std::to_string(rank / replicas_) : "",
                                "node" + std::to_string(rank / 8)});
      device_factors_.push_back(log_normal(job.rank_spread));
    }
    for (size_t step = 0; step < job.steps; ++step)
      timings_.steps.push_back({static_cast<int64_t>(step), step == 0});
    const Grid zeros(job.ranks, job.steps, 0);
    timings_.step_seconds = zeros;
    timings_.phases = {{"data", Role::kWork, zeros},      {"forward", Role::kWork, zeros},
                       {"backward", Role::kWork, zeros},  {"sync", Role::kWait, zeros},
                       {"optimizer", Role::kWork, zeros}, {"checkpoint", Role::kPause, zeros}};
    if (job.gives_work_units) timings_.work_units = zeros;
    if (job.stages > 1) timings_.passes.resize(job.steps);
  }

  analysis::Timings run() {
    for (step_ = 0; step_ < job_.steps; ++step_) run_step();
    if (!job_.marks_waits) timings_.phases.erase(timings_.phases.begin() + kSync);
    return std::move(timings_);
  }

 private:
  double log_normal(double sigma) { return std::exp(sigma * normal_(random_)); }

  float& seconds(size_t phase, size_t rank) { return timings_.phases[phase].seconds(rank, step_); }

  // Draws one piece of work, and adds it to its phase.
  double work(size_t phase, size_t rank, double share) {
    double taken = kSeconds[phase] * share * device_factors_[rank] * log_normal(job_.noise);
    if (uniform_(random_) < job_.spike_rate)
      taken *= 1 + std::min(0.1 / std::sqrt(uniform_(random_)), 10.0);
    if (step_ < job_.warm_up_steps) taken *= 2 + 3 * uniform_(random_);
    if (job_.stages > 1 && rank / replicas_ == job_.stages - 1) taken *= job_.last_stage_factor;
    if (phase == kData && step_ >= job_.extra_input_seconds.from) {
      taken += job_.extra_input_seconds.seconds_or_factor * log_normal(job_.noise);
    }
    if (phase != kData && step_ >= job_.everyone_slower.from)
      taken *= job_.everyone_slower.seconds_or_factor;
    for (const SlowRankFault& fault : job_.slow_ranks) {
      if (fault.rank == static_cast<int>(rank) && step_ >= fault.from && step_ < fault.until &&
          (fault.phase.empty() || fault.phase == timings_.phases[phase].name)) {
        taken *= fault.factor;
      }
    }
    seconds(phase, rank) += static_cast<float>(taken);
    return taken;
  }

  // All forwards, then all backwards, each waiting for its neighbouring stage.
  void run_replica(size_t replica, std::vector<double>& clocks) {
    std::vector<double> shares(job_.microbatches);
    for (double& share : shares) {
      share = log_normal(step_ >= job_.lengths_from ? job_.length_spread : 0) /
              static_cast<double>(shares.size());
    }
    for (const bool backward : {false, true}) {
      for (const double share : shares) {
        double input_ready = 0;
        for (size_t i = 0; i < job_.stages; ++i) {
          const size_t rank = (backward ? job_.stages - 1 - i : i) * replicas_ + replica;
          const double taken = work(backward ? kBackward : kForward, rank, share);
          input_ready = clocks[rank] = std::max(clocks[rank], input_ready) + taken;
          if (job_.stages > 1) {
            timings_.passes[step_].push_back(
                {static_cast<uint32_t>(rank), backward, -1, static_cast<float>(taken)});
          }
          if (job_.gives_work_units && !backward)
            timings_.work_units(rank, step_) += static_cast<float>(4096 * share);
        }
      }
    }
  }

  void run_step() {
    std::vector<double> clocks(job_.ranks);
    for (size_t rank = 0; rank < job_.ranks; ++rank) clocks[rank] = work(kData, rank, 1);
    for (size_t replica = 0; replica < replicas_; ++replica) run_replica(replica, clocks);
    for (size_t rank = 0; rank < job_.ranks; ++rank) clocks[rank] += work(kOptimizer, rank, 1);
    if (job_.checkpoint_every > 0 && (step_ + 1) % job_.checkpoint_every == 0) {
      clocks[0] += seconds(kCheckpoint, 0) = kSeconds[kCheckpoint];
    }
    const SharedFault& network = job_.extra_network_seconds;
    const double transfer =
        kSeconds[kSync] + (step_ >= network.from ? network.seconds_or_factor : 0);
    const double end = std::ranges::max(clocks) + transfer * log_normal(3 * job_.noise);
    for (size_t rank = 0; rank < job_.ranks; ++rank) {
      double wait = end;
      for (const size_t phase : {kData, kForward, kBackward, kOptimizer, kCheckpoint})
        wait -= seconds(phase, rank);
      seconds(job_.marks_waits ? kSync : kBackward, rank) += static_cast<float>(wait);
      timings_.step_seconds(rank, step_) = static_cast<float>(end);
    }
  }

  const Job& job_;
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
  std::uniform_real_distribution<double> uniform_;
  const size_t replicas_;
  std::vector<double> device_factors_;
  size_t step_ = 0;
  analysis::Timings timings_;
};

}  // namespace

analysis::Timings simulate(const Job& job) { return Simulator(job).run(); }

}  // namespace stepwatch::test
