#include "exporters/outbox.h"

#include <fcntl.h>

#include "base/bytes.h"

namespace stepwatch::exporters {
namespace {

// How many of the saved requests have been sent. Each save begins a new generation, and progress
// through an earlier one is ignored.
struct Progress {
  uint64_t generation;
  uint64_t next;
  uint64_t in_doubt;
};

std::string contents_of(const File& file) {
  std::string bytes;
  file.read_at(0, file.size(), bytes);
  return bytes;
}

}  // namespace

Outbox::Outbox(const fs::path& path)
    : progress_(path.string() + ".progress", O_RDWR | O_CREAT),
      state_path_(fs::path(progress_.path()).replace_extension("state")) {
  if (const auto file = File::open_existing(state_path_)) {
    const Json saved = Json::from_cbor(contents_of(*file), true, /*allow_exceptions=*/false);
    if (!saved.is_object())
      fail("{} is damaged; delete it to export this run from its start", state_path_.string());
    // Released versions have saved these three under these names, so the names cannot change.
    state_ = saved.at("memory");
    generation_ = saved.at("filling");
    for (const Json& request : saved.at("parcels")) {
      const auto& body = request.at(0).get_binary();
      requests_.push_back({{body.begin(), body.end()}, request.at(1), request.at(2)});
    }
  }
  saved_state_ = state_;
  const std::string bytes = contents_of(progress_);
  std::string_view rest = bytes;
  if (const auto saved = take<Progress>(rest); saved && saved->generation == generation_) {
    next_ = saved->next;
    in_doubt_ = saved->in_doubt != 0;
  }
}

void Outbox::fill(std::vector<Request> requests) {
  if (requests.empty() && next_ == 0 && state_ == saved_state_) return;
  requests.insert(requests.begin(), requests_.begin() + static_cast<ptrdiff_t>(next_),
                  requests_.end());
  Json list = Json::array();
  for (const Request& request : requests)
    list.push_back(Json::array(
        {Json::binary({request.body.begin(), request.body.end()}), request.points, request.note}));
  std::string bytes;
  Json::to_cbor({{"memory", state_}, {"filling", ++generation_}, {"parcels", std::move(list)}},
                bytes);
  AtomicFile file(state_path_);
  file.append(bytes);
  file.commit();
  saved_state_ = state_;
  requests_ = std::move(requests);
  next_ = 0;
  set_in_doubt(false);
}

uint64_t Outbox::points() const {
  uint64_t total = 0;
  for (size_t i = next_; i < requests_.size(); ++i) total += requests_[i].points;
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
  progress_.write_at(0, bytes_of(Progress{generation_, next_, in_doubt_ ? 1U : 0U}));
}

}  // namespace stepwatch::exporters
