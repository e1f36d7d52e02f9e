// An outside service, apart from when to call it and what to remember.
#pragma once

#include <memory>

#include "exporters/follower.h"
#include "exporters/watcher.h"
#include "net/http_client.h"

namespace stepwatch::exporters {

// One request. It is saved before it is sent.
struct Parcel {
  std::string body;
  uint64_t points = 1;
  std::string note{};  // for the destination itself
};

struct Loss {
  uint64_t points = 0;
  std::string reason{};
};

struct Packed {
  std::vector<Parcel> parcels{};
  Loss loss{};
};

struct Outcome {
  bool try_again = false;
  Loss loss{};  // its reason also says why to try again
  std::optional<double> after_seconds{};
};

class Destination {
 public:
  struct Habits {
    double interval_seconds;
    // Then a request whose fate a crash left unknown is counted as lost, and not sent again.
    bool refuses_repeats = false;
    // What it packs is a passing state, which no journal would keep for later.
    bool packs_while_down = false;
  };

  virtual ~Destination() = default;

  virtual Habits habits() const = 0;
  virtual std::string greeting() const { return {}; }

  // What is new in one run. `memory` is saved together with the parcels. `status` is null unless
  // this process speaks for the run.
  virtual Packed pack(Follower& follower, const RunStatus* status, Json& memory) = 0;

  // A connection's failure is thrown, and is tried again.
  virtual Outcome send(const Parcel& parcel) = 0;
};

struct Surroundings {
  fs::path state_folder;
  fs::path working_directory;
  int64_t since_unix_ns;
};

// Each throws Error if it cannot work as it is set up.
std::unique_ptr<Destination> cloud_monitoring(const Spec& spec, const Surroundings& surroundings);
std::unique_ptr<Destination> open_telemetry(const Spec& spec);
std::unique_ptr<Destination> alerts(const Spec& spec, const Surroundings& surroundings);

std::string digest_of(std::string_view text);

// A field of what `define_metric` said of the key; empty if it said nothing.
std::string defined(const Json& memory, const std::string& key, const char* field);

// In percent, unless that has been sent already.
std::optional<double> new_goodput(const Spec& spec, const RunStatus* status, Json& memory);

}  // namespace stepwatch::exporters
