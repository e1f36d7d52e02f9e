// The C++ `log` of 10 floats, beside a bare append of the same values to a mapped file.
#include <benchmark/benchmark.h>
#include <fcntl.h>
#include <stepwatch/stepwatch.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <random>

namespace {

namespace fs = std::filesystem;

using Values = std::array<double, 10>;

const fs::path& scratch_folder() {
  static const fs::path kFolder =
      fs::temp_directory_path() / ("stepwatch-bench-" + std::to_string(getpid()));
  return kFolder;
}

std::vector<Values> random_rows() {
  std::mt19937 random(0);
  std::normal_distribution<float> normal(2, 0.1F);
  std::vector<Values> rows(4096);
  for (Values& row : rows) {
    for (double& value : row) value = normal(random);
  }
  return rows;
}

// A clock reading, the step and the values, into reserved space. No keys, lock or checksum.
void bare_mapped_append(benchmark::State& state) {
  struct Record {
    int64_t step;
    timespec time;
    Values values;
  };
  const std::vector<Values> rows = random_rows();
  const size_t bytes = state.max_iterations * sizeof(Record);
  const int file = open((scratch_folder() / "bare").c_str(), O_RDWR | O_CREAT | O_TRUNC, 0600);
  void* const memory = posix_fallocate(file, 0, bytes) == 0
                           ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                           : MAP_FAILED;
  close(file);
  if (memory == MAP_FAILED) {
    state.SkipWithError("cannot map a file");
    return;
  }
  int64_t step = 0;
  for ([[maybe_unused]] auto _ : state) {
    Record* const record = static_cast<Record*>(memory) + step;
    record->step = step;
    clock_gettime(CLOCK_REALTIME, &record->time);
    record->values = rows[step++ % rows.size()];
    benchmark::ClobberMemory();
  }
  munmap(memory, bytes);
  fs::remove(scratch_folder() / "bare");
}

void stepwatch_log(benchmark::State& state) {
  const std::vector<Values> rows = random_rows();
  stepwatch::Run run({.dir = scratch_folder(), .strict = true});
  int64_t step = 0;
  for ([[maybe_unused]] auto _ : state) {
    const Values& v = rows[step % rows.size()];
    run.log({{"train/loss", v[0]},
             {"train/aux_loss", v[1]},
             {"train/grad_norm", v[2]},
             {"train/acc", v[3]},
             {"train/lr", v[4]},
             {"time/step", v[5]},
             {"time/data", v[6]},
             {"perf/tokens_per_s", v[7]},
             {"mem/allocated", v[8]},
             {"mem/reserved", v[9]}},
            step++);
  }
  run.finish();
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  fs::create_directories(scratch_folder());
  for (const auto& [name, function] : {std::pair("bare_mapped_append", &bare_mapped_append),
                                       std::pair("stepwatch_log", &stepwatch_log)}) {
    for (const int64_t steps : {200'000, 2'000'000}) {
      benchmark::RegisterBenchmark(name, function)
          ->Iterations(steps)
          ->Repetitions(11)
          ->ReportAggregatesOnly();
    }
  }
  benchmark::RunSpecifiedBenchmarks();
  fs::remove_all(scratch_folder());
}
