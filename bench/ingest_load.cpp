// Ships as many agents would, at a steady rate, and prints what was acknowledged.
//   ingest_load URL AGENTS POINTS_PER_SECOND SECONDS
#include <atomic>
#include <random>
#include <thread>

#include "base/clock.h"
#include "journal/layout.h"
#include "journal/writer.h"
#include "net/server_link.h"

namespace stepwatch {
namespace {

constexpr int kRanksOfAnAgent = 8;
constexpr size_t kKeys = 10;

// A rank whose journal is in memory, so that the generator leaves the disk to the server.
class Rank final : journal::SegmentSupply {
 public:
  Rank(int rank, int world_size)
      : header_(journal::new_header("default", "load")), noise_(rank + 1) {
    header_.rank = rank;
    header_.world_size = world_size;
    header_.start_unix_ns = unix_ns();
    header_.machine.host = fmt::format("node{}", rank / kRanksOfAnAgent);
    writer_.emplace(journal::encode(header_), static_cast<SegmentSupply&>(*this));
    std::vector<std::string> keys;
    for (size_t key = 0; key < kKeys; ++key) keys.push_back(fmt::format("metric{}", key));
    names_ = {1, keys};
  }

  void log(int64_t steps, journal::Shipment& shipment) {
    shipment_ = &shipment;
    for (const int64_t end = step_ + steps; step_ < end; ++step_) {
      writer_->append_points(
          names_, {0, journal::kAboutWriter, step_, unix_ns()}, kKeys, [&](size_t key) {
            return static_cast<float>(key) + 100.F / static_cast<float>(step_ + 50) +
                   static_cast<float>(noise_() % 100'000) * 1e-6F;
          });
    }
    add_piece(journal::Piece::Form::kRaw);
  }

 private:
  struct Buffer final : journal::Segment {
    Buffer(uint32_t number, std::string& unsent) : Segment(number), unsent(unsent) {}
    char* memory() override { return nullptr; }
    bool write(size_t /*position*/, std::string_view bytes) override {
      return unsent += bytes, true;
    }
    std::string& unsent;
  };

  std::unique_ptr<journal::Segment> next() override {
    return std::make_unique<Buffer>(segments_++, unsent_);
  }

  void retire(std::unique_ptr<journal::Segment> /*segment*/, size_t /*used_bytes*/) override {
    add_piece(journal::Piece::Form::kRawRest);
    sent_ = {sent_.segment + 1, 0};
  }

  void add_piece(journal::Piece::Form form) {
    const journal::Offset from = sent_;
    sent_.byte += unsent_.size();
    shipment_->pieces.push_back({journal::run_folder_name(header_.project, header_.name),
                                 header_.folder_name(), form, from, std::exchange(unsent_, {})});
  }

  journal::Header header_;
  std::minstd_rand noise_;
  std::optional<journal::Writer> writer_;
  journal::NameList names_;
  journal::Shipment* shipment_ = nullptr;
  std::string unsent_;
  journal::Offset sent_;
  uint32_t segments_ = 0;
  int64_t step_ = 0;
};

void generate(const std::string& url, int agents, int64_t points_per_second, int seconds) {
  const int world_size = agents * kRanksOfAnAgent;
  const int64_t steps = points_per_second / world_size / static_cast<int64_t>(kKeys);
  const auto start = std::chrono::steady_clock::now();
  std::atomic<int64_t> points = 0;
  std::vector<std::jthread> threads;
  for (int agent = 0; agent < agents; ++agent) {
    threads.emplace_back([&, agent] {
      net::ServerLink link(url);
      std::vector<std::unique_ptr<Rank>> ranks;
      for (int i = 0; i < kRanksOfAnAgent; ++i)
        ranks.push_back(std::make_unique<Rank>(agent * kRanksOfAnAgent + i, world_size));
      for (int second = 0; second < seconds; ++second) {
        std::this_thread::sleep_until(
            start + std::chrono::milliseconds(1000 * second + 1000 * agent / agents));
        journal::Shipment shipment;
        for (const auto& rank : ranks) rank->log(steps, shipment);
        if (link.ship(shipment).empty())
          points += steps * kRanksOfAnAgent * static_cast<int64_t>(kKeys);
      }
    });
  }
  threads.clear();
  fmt::print("{}\n", points.load());
}

}  // namespace
}  // namespace stepwatch

int main(int /*count*/, char** arguments) {  // NOLINT(bugprone-exception-escape)
  stepwatch::generate(arguments[1], std::stoi(arguments[2]), std::stoll(arguments[3]),
                      std::stoi(arguments[4]));
}
