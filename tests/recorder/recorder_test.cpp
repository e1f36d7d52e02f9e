#include "recorder/recorder.h"

#include <gmock/gmock.h>

#include <thread>

#include "journal/layout.h"
#include "support/scratch_runs.h"

namespace stepwatch::recorder {
namespace {

using namespace std::chrono_literals;

// A real disk with faults that the test switches on and off.
class FaultyDisk final : public Disk {
 public:
  std::unique_ptr<journal::Segment> create_segment(const fs::path& journal, uint32_t number,
                                                   Pace pace) override {
    hung.wait(true);
    if (full) throw std::system_error(ENOSPC, std::generic_category(), journal.string());
    if (mapped) return create_mapped_segment(journal, number, pace);
    return std::make_unique<FlakySegment>(create_unmapped_segment(journal, number), *this);
  }

  void seal_segment(const fs::path& journal, uint32_t number,
                    const journal::SealingWitness& witness) override {
    if (full || seals_to_refuse-- > 0)
      throw std::system_error(ENOSPC, std::generic_category(), journal.string());
    if (number == segment_to_cut) fs::resize_file(journal::raw_path(journal, number), 1 << 20);
    real_disk()->seal_segment(journal, number, witness);
  }

  bool mapped = true;
  std::atomic<bool> full = false;
  std::atomic<bool> hung = false;
  std::atomic<int> seals_to_refuse = 0;
  std::optional<uint32_t> segment_to_cut;  // just before it is sealed
  std::atomic<bool> fail_next_write = false;

 private:
  // After one failed write its handle is stale.
  class FlakySegment final : public journal::Segment {
   public:
    FlakySegment(std::unique_ptr<Segment> real, FaultyDisk& disk)
        : Segment(real->number()), real_(std::move(real)), disk_(disk) {}

    char* memory() override { return nullptr; }
    bool write(size_t position, std::string_view bytes) override {
      if (!stale_ && disk_.fail_next_write.exchange(false)) {
        real_->write(position, bytes.substr(0, bytes.size() / 2));
        stale_ = true;
      }
      return !stale_ && !disk_.full && real_->write(position, bytes);
    }

   private:
    std::unique_ptr<Segment> real_;
    FaultyDisk& disk_;
    bool stale_ = false;
  };
};

class Recording : public testing::Test, public test::ScratchRuns {
 protected:
  void open(Options options = {}) {
    ::setenv("STEPWATCH_AGENT", "off", 1);
    options.name = "run";
    options.dir = directory();
    recorder = Recorder::open(options, disk);
  }

  void log(int64_t count, const char* key = "x") {
    for (int64_t i = 0; i < count; ++i, ++logged)
      recorder->log(std::array{Metric(key, logged)}, logged);
  }

  void log_until_recording_resumes() {
    for (int tries = 0;
         tries < 200 && sql("SELECT count(*) > 0 FROM metrics WHERE key = 'after'") == "0";
         ++tries) {
      log(1, "after");
      std::this_thread::sleep_for(50ms);
    }
    EXPECT_EQ(sql("SELECT count(*) > 0 FROM metrics WHERE key = 'after'"), "1");
  }

  void expect_every_point_stored_or_counted() {
    recorder->finish(0);
    EXPECT_EQ(sql("SELECT (SELECT count(*) FROM metrics WHERE value = step) + dropped, dropped > "
                  "0, status FROM runs"),
              std::to_string(logged) + " 1 finished");
  }

  void TearDown() override {
    if (recorder) recorder->finish(0);
  }

  std::shared_ptr<FaultyDisk> disk = std::make_shared<FaultyDisk>();
  std::shared_ptr<Recorder> recorder;
  int64_t logged = 0;
};

constexpr int64_t kPointsForThreeSegments = 3 * journal::kSegmentBytes / 40;

TEST_F(Recording, AFullDiskCostsCountedPointsAndOneWarning) {
  open();
  disk->full = true;
  testing::internal::CaptureStderr();
  log(kPointsForThreeSegments);
  recorder->event("while_full", "{}", Author::kUser);
  const std::string warnings = testing::internal::GetCapturedStderr();
  EXPECT_THAT(warnings, testing::HasSubstr("No space left"));
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 1);
  disk->full = false;
  log_until_recording_resumes();
  expect_every_point_stored_or_counted();
  EXPECT_EQ(sql("SELECT name FROM events"), "while_full");
}

TEST_F(Recording, ARunThatEndsOnAFullDiskStillSaysHow) {
  open();
  disk->full = true;
  log(kPointsForThreeSegments);
  expect_every_point_stored_or_counted();
}

TEST_F(Recording, ConfigOutlastsADiskThatIsFullAtTheStart) {
  disk->full = true;
  open();
  recorder->write_fields(journal::DocumentKind::kConfig, R"({"lr": 1})");
  log(10);
  disk->full = false;
  log_until_recording_resumes();
  expect_every_point_stored_or_counted();
  EXPECT_EQ(sql("SELECT config FROM runs"), R"({"lr":1})");
}

TEST_F(Recording, ADiskThatRecoversJustBeforeTheEndGetsTheCountOfLosses) {
  disk->full = true;
  open();
  log(10);
  disk->full = false;
  expect_every_point_stored_or_counted();
}

TEST_F(Recording, ASegmentThatFailedToSealIsSealedByTheEnd) {
  open();
  disk->seals_to_refuse = 1;
  log(kPointsForThreeSegments);
  recorder->finish(0);
  for (const auto& entry : fs::recursive_directory_iterator(directory()))
    EXPECT_NE(entry.path().extension(), ".raw") << entry.path();
}

TEST_F(Recording, ASegmentThatIsCutAsItIsSealedHasItsLossCounted) {
  disk->segment_to_cut = 0;
  open();
  log(kPointsForThreeSegments);
  expect_every_point_stored_or_counted();
}

TEST_F(Recording, AFailedWriteStartsANewSegment) {
  disk->mapped = false;
  open();
  log(100);
  disk->fail_next_write = true;
  log(100);
  log_until_recording_resumes();
  expect_every_point_stored_or_counted();
  EXPECT_EQ(sql("SELECT count(*) FROM metrics WHERE step < 100"), "100");
}

TEST_F(Recording, AHungDiskIsWaitedForOnlyOnce) {
  open();
  disk->hung = true;
  log(kPointsForThreeSegments);
  disk->hung = false;
  disk->hung.notify_all();
  log_until_recording_resumes();
  expect_every_point_stored_or_counted();
}

TEST_F(Recording, StrictThrowsInsteadOfDropping) {
  open({.strict = true});
  EXPECT_THROW(log(1, ""), Error);
  disk->full = true;
  EXPECT_THROW(log(kPointsForThreeSegments), Error);
}

TEST_F(Recording, ThreadsThatLogOneKeyLoseNothing) {
  open();
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int step = 0; step < 20'000; ++step) recorder->log(std::array{Metric("x", 1)}, step);
      });
    }
  }
  EXPECT_EQ(sql("SELECT (SELECT count(*) FROM all_metrics), (SELECT count(*) FROM metrics)"),
            "80000 20000");
}

TEST_F(Recording, AFollowerEndsUpWithWhatAFreshReaderSees) {
  open();
  std::atomic<bool> done = false;
  std::jthread writer([&] {
    log(kPointsForThreeSegments);
    done = true;
  });
  while (!done) sql("SELECT count(*) FROM runs");
  const std::string query = "SELECT count(*), sum(value), sum(step) FROM all_metrics";
  const std::string followed = sql(query);
  fs::remove_all(directory() / "index");
  EXPECT_EQ(followed, sql(query));
  EXPECT_THAT(followed, testing::StartsWith(std::to_string(logged) + " "));
  EXPECT_THAT(runs().take_warnings(), testing::IsEmpty());
}

TEST_F(Recording, RunawayKeysAreCutOffAndOthersGoOn) {
  open();
  const int64_t calls = KeyTable::kMaxKeys + 99;
  for (int64_t step = 0; step < calls; ++step) {
    const std::string key = "loss_" + std::to_string(step);
    recorder->log(std::array{Metric("loss", 1), Metric(key, 1)}, step);
  }
  recorder->finish(0);
  EXPECT_EQ(sql("SELECT dropped, (SELECT count(*) FROM metrics WHERE key = 'loss') FROM runs"),
            "100 " + std::to_string(calls));
}

TEST_F(Recording, OneCallMayHaveThousandsOfKeys) {
  open();
  std::vector<std::string> keys(2000);
  std::vector<Metric> metrics;
  for (std::string& key : keys)
    metrics.emplace_back(key = std::to_string(metrics.size()), metrics.size());
  recorder->log(metrics, {});
  recorder->log(metrics, {});
  EXPECT_EQ(sql("SELECT count(*), max(step) FROM metrics WHERE CAST(key AS REAL) = value"),
            "4000 1");
}

}  // namespace
}  // namespace stepwatch::recorder
