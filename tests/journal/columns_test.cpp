#include "journal/columns.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <bit>
#include <random>

#include "base/error.h"

namespace stepwatch::journal {
namespace {

std::string pack(const Column& column) {
  Packer packer;
  packer.add_column(column);
  return packer.finish();
}

RC_GTEST_PROP(Columns, AnyWordsComeBack,
              (const std::vector<uint64_t>& words, uint8_t sums, uint8_t shift)) {
  Column column = words;
  for (int pass = 0; pass < sums % 4; ++pass)
    std::partial_sum(column.begin(), column.end(), column.begin());
  for (uint64_t& word : column) word <<= shift % 64;
  RC_ASSERT(Unpacker(pack(column)).take_column(column.size()) == column);
}

TEST(Columns, StepsTakeAlmostNoSpace) {
  Column steps(4096);
  std::iota(steps.begin(), steps.end(), 10'000'000'000);
  EXPECT_LT(pack(steps).size(), 100U);
}

TEST(Columns, Float32ValuesTakeUnderFourBytes) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> loss(1, 4);
  Column column(4096);
  for (uint64_t& word : column) word = std::bit_cast<uint64_t>(double{loss(random)});
  const std::string packed = pack(column);
  EXPECT_LT(packed.size(), 3.2 * 4096);
  EXPECT_EQ(Unpacker(packed).take_column(4096), column);
}

TEST(Columns, MalformedInputThrows) {
  const std::string packed = pack({1, 500, 3, 90'000});
  for (size_t size = 0; size < packed.size(); ++size) {
    EXPECT_THROW(Unpacker(packed.substr(0, size)).take_column(4), Error);
  }
  EXPECT_THROW(Unpacker(packed).take_column(400), Error);
}

}  // namespace
}  // namespace stepwatch::journal
