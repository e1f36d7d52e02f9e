#include "journal/reader.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <numeric>

#include "journal/layout.h"
#include "journal/sealing.h"
#include "support/files.h"
#include "support/scripted_journal.h"

namespace stepwatch::journal {
namespace {

using test::read_file;
using test::write_file;
using testing::HasSubstr;

constexpr size_t kPointBytes = sizeof(Frame) + sizeof(PointsHead) + sizeof(double);

struct Follower {
  void read(const fs::path& journal, WriterState writer) {
    read_journal(journal, offset, writer,
                 {.on_record =
                      [&](const Record& record) {
                        if (record.type == RecordType::kPoints)
                          steps.push_back(load<PointsHead>(record.payload.data()).step);
                      },
                  .on_damage = [&](const Damage& found) { damage.push_back(found); }});
  }

  Offset offset;
  std::vector<int64_t> steps;
  std::vector<Damage> damage;
};

std::vector<int64_t> first(size_t count) {
  std::vector<int64_t> steps(count);
  std::iota(steps.begin(), steps.end(), 0);
  return steps;
}

class JournalReader : public testing::Test {
 protected:
  void log(int count) {
    for (int i = 0; i < count; ++i, ++logged) journal.log("loss", logged, 1.0 / (logged + 1));
  }

  Follower read(WriterState writer = WriterState::kGone) {
    Follower follower;
    follower.read(journal.path(), writer);
    return follower;
  }

  test::TemporaryFolder folder;
  test::ScriptedJournal journal{folder.path(), test::remote_rank(0, 1, 0)};
  fs::path raw = raw_path(journal.path(), 0);
  fs::path sealed = sealed_path(journal.path(), 0);
  int logged = 0;
};

TEST_F(JournalReader, CutAtEveryByteLoadsTheWholeRecords) {
  log(10);
  const std::string bytes = read_file(raw);
  const size_t points_from = bytes.size() - 10 * kPointBytes;
  for (size_t size = 0; size <= bytes.size(); ++size) {
    write_file(raw, bytes.substr(0, size));
    const Follower follower = read();
    ASSERT_EQ(follower.steps, first(size < points_from ? 0 : (size - points_from) / kPointBytes))
        << size;
    for (const Damage& damage : follower.damage)
      ASSERT_EQ(damage.kind, Damage::Kind::kTornTail) << size;
  }
}

TEST_F(JournalReader, ARecordThatArrivesInPiecesIsReadOnce) {
  log(10);
  const std::string bytes = read_file(raw);
  Follower follower;
  for (size_t size = 0; size <= bytes.size(); ++size) {
    write_file(raw, bytes.substr(0, size) + std::string(size % 3 * 5000, '\0'));
    follower.read(journal.path(), WriterState::kMayBeAlive);
  }
  EXPECT_EQ(follower.steps, first(10));
  EXPECT_TRUE(follower.damage.empty());
}

TEST_F(JournalReader, AppendedZerosAreNoDamage) {
  log(10);
  write_file(raw, read_file(raw) + std::string(100'001, '\0'));
  EXPECT_EQ(read().steps, first(10));
  EXPECT_TRUE(read().damage.empty());
}

TEST_F(JournalReader, AFlippedBitCostsOneRecordAndIsLocated) {
  log(10);
  const std::string bytes = read_file(raw);
  const size_t fifth = bytes.size() - 6 * kPointBytes;
  for (size_t bit = 0; bit < 8 * kPointBytes; ++bit) {
    std::string damaged = bytes;
    damaged[fifth + bit / 8] = static_cast<char>(damaged[fifth + bit / 8] ^ 1 << bit % 8);
    write_file(raw, damaged);
    const Follower follower = read(WriterState::kMayBeAlive);
    ASSERT_THAT(follower.steps, testing::ElementsAre(0, 1, 2, 3, 5, 6, 7, 8, 9));
    ASSERT_EQ(follower.damage.size(), 1U);
    ASSERT_THAT(follower.damage[0].describe(),
                HasSubstr(fmt::format("{}: offset {}", raw.string(), fifth)));
  }
}

TEST_F(JournalReader, DataBeyondAHoleIsFound) {
  log(2000);
  std::string bytes = read_file(raw);
  std::fill_n(bytes.begin() + 8192, 32'768, '\0');
  write_file(raw, bytes);
  EXPECT_EQ(read().steps.back(), 1999);
  EXPECT_EQ(read().damage.size(), 1U);
}

TEST_F(JournalReader, TheHeaderSurvivesDamageToItsFirstCopy) {
  std::string bytes = read_file(raw);
  bytes[40] ^= 1;
  write_file(raw, bytes);
  EXPECT_EQ(read_header(journal.path()).value().name, "run");
}

TEST_F(JournalReader, UnknownRecordTypesPassThrough) {
  log(1);
  journal.writer().append(RecordType{200}, Signal{1, 2});
  log(1);
  seal_segment(journal.path(), 0);
  EXPECT_EQ(read().steps, first(2));
  EXPECT_TRUE(read().damage.empty());
}

TEST_F(JournalReader, AnOffsetHoldsAcrossSegmentsAndSealing) {
  Follower follower;
  log(30'000);
  follower.read(journal.path(), WriterState::kMayBeAlive);
  log(80'000);
  seal_segment(journal.path(), 0);
  follower.read(journal.path(), WriterState::kMayBeAlive);
  EXPECT_EQ(follower.steps, first(110'000));
  EXPECT_EQ(follower.offset.segment, 2U);

  fs::remove(raw_path(journal.path(), 1));
  ASSERT_EQ(read().damage.size(), 1U);
  EXPECT_EQ(read().damage[0].kind, Damage::Kind::kMissingSegment);
  EXPECT_EQ(read().steps.back(), 109'999);
}

TEST_F(JournalReader, ANewerVersionIsRefusedByName) {
  std::string bytes = read_file(raw);
  bytes[8] = 2;
  write_file(raw, bytes);
  EXPECT_THAT([&] { read(); }, testing::ThrowsMessage<NewerFormat>(
                                   HasSubstr(raw.string() + " has journal format version 2")));
  EXPECT_THROW(seal_segment(journal.path(), 0), NewerFormat);
}

TEST_F(JournalReader, DamageToASealedSegmentStaysLocal) {
  log(4000);
  seal_segment(journal.path(), 0);
  const std::string bytes = read_file(sealed);
  for (size_t at = sizeof(Preamble); at < bytes.size(); at += 211) {
    std::string damaged = bytes;
    damaged[at] ^= 4;
    write_file(sealed, damaged);
    const Follower follower = read();
    ASSERT_GT(follower.steps.size(), 3400U) << at;
    ASSERT_EQ(follower.damage.size(), 1U) << at;
    ASSERT_TRUE(read_header(journal.path())) << at;
  }
  write_file(sealed, bytes.substr(0, bytes.size() / 2));
  EXPECT_EQ(read().damage.at(0).kind, Damage::Kind::kCorrupt);
  EXPECT_EQ(read().steps, first(read().steps.size()));
}

TEST_F(JournalReader, SealingWhatADeadWriterLeftDropsOnlyUnusedSpace) {
  log(10);
  journal.log("loss", 10, 0);
  const std::string used = read_file(raw);
  write_file(raw, used + std::string(kSegmentBytes - used.size(), '\0'));
  write_file(raw_path(journal.path(), 1), std::string(kSegmentBytes, '\0'));
  seal_abandoned(journal.path());
  EXPECT_THAT(list_folder(journal.path()), testing::ElementsAre("00000000.sealed"));
  EXPECT_EQ(unseal(File::open_existing(sealed).value()), used);
}

RC_GTEST_FIXTURE_PROP(JournalReader, SealingIsExactWhateverTheBytes,
                      (const std::string& garbage, uint16_t at)) {
  log(*rc::gen::inRange(0, 300));
  journal.document(DocumentKind::kEvent, garbage);
  std::string bytes = read_file(raw);
  bytes.replace(at % bytes.size(), garbage.size(), garbage);
  write_sealed(journal.path(), 0, bytes);
  RC_ASSERT(unseal(File::open_existing(sealed).value()) == bytes);
}

}  // namespace
}  // namespace stepwatch::journal
