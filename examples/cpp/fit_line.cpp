// Fits y = 3x by gradient descent, and records it.
#include <stepwatch/stepwatch.h>

#include <random>

int main() {
  constexpr double kLearningRate = 0.05;
  stepwatch::Run run(
      {.name = "fit-line", .config = {{"lr", kLearningRate}}, .max_duration = "200ba"});
  run.define_metric("loss", {.best = stepwatch::MetricDefinition::Best::kMin});

  std::mt19937 random(0);
  std::normal_distribution<double> normal;
  double weight = 0;
  for (int step = 0; step < 200; ++step) {
    const auto timed_step = run.step(step);
    const double x = normal(random);
    double error = 0;
    {
      const auto phase = run.phase("forward");
      error = weight * x - 3 * x;
    }
    weight -= kLearningRate * 2 * error * x;
    run.log({{"loss", error * error}, {"weight", weight}});
    run.progress({.batch = step + 1});
  }
  run.log_table("fit", {"parameter", "value"}, {{"weight", weight}});
  run.event("checkpoint_uploaded", {{"path", "s3://models/line"}});
  run.log_metadata({{"converged", weight > 2.9}});
}
