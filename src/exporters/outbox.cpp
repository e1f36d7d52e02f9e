#include "exporters/outbox.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/bytes.h"

namespace stepwatch::exporters {
namespace {

// It counts only for the filling that it names.
struct Progress {
  uint64_t filling;
  uint64_t next;
  uint64_t in_doubt;
};

std::string contents_of(const File& file) {
  std::string bytes;
  file.read_at(0, file.size(), bytes);
  return bytes;
}

}  // namespace

std::optional<Outbox> Outbox::open(const fs::path& path) {
  File progress(path.string() + ".progress", O_RDWR | O_CREAT);
  if (::flock(progress.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return std::nullopt;
  return Outbox(std::move(progress));
}

Outbox::Outbox(File progress)
    : progress_(std::move(progress)),
      state_path_(fs::path(progress_.path()).replace_extension("state")) {
  if (const auto file = File::open_existing(state_path_)) {
    const Json state = Json::from_cbor(contents_of(*file), true, /*allow_exceptions=*/false);
    if (!state.is_object())
      fail("{} is damaged; delete it to export this run from its start", state_path_.string());
    memory_ = state.at("memory");
    filling_ = state.at("filling");
    for (const Json& parcel : state.at("parcels")) {
      const auto& body = parcel.at(0).get_binary();
      parcels_.push_back({{body.begin(), body.end()}, parcel.at(1), parcel.at(2)});
    }
  }
  saved_memory_ = memory_;
  const std::string bytes = contents_of(progress_);
  std::string_view rest = bytes;
  if (const auto saved = take<Progress>(rest); saved && saved->filling == filling_) {
    next_ = saved->next;
    in_doubt_ = saved->in_doubt != 0;
  }
}

void Outbox::fill(std::vector<Parcel> parcels) {
  if (parcels.empty() && next_ == 0 && memory_ == saved_memory_) return;
  parcels.insert(parcels.begin(), parcels_.begin() + static_cast<ptrdiff_t>(next_), parcels_.end());
  Json list = Json::array();
  for (const Parcel& parcel : parcels)
    list.push_back(Json::array(
        {Json::binary({parcel.body.begin(), parcel.body.end()}), parcel.points, parcel.note}));
  std::string bytes;
  Json::to_cbor({{"memory", memory_}, {"filling", ++filling_}, {"parcels", std::move(list)}},
                bytes);
  AtomicFile file(state_path_);
  file.append(bytes);
  file.commit();
  saved_memory_ = memory_;
  parcels_ = std::move(parcels);
  next_ = 0;
  set_in_doubt(false);
}

uint64_t Outbox::points() const {
  uint64_t total = 0;
  for (size_t i = next_; i < parcels_.size(); ++i) total += parcels_[i].points;
  return total;
}

void Outbox::set_in_doubt(bool in_doubt) {
  in_doubt_ = in_doubt;
  save_progress();
}

void Outbox::pop() {
  ++next_;
  set_in_doubt(false);
}

void Outbox::save_progress() const {
  progress_.write_at(0, bytes_of(Progress{filling_, next_, in_doubt_ ? 1U : 0U}));
}

}  // namespace stepwatch::exporters
