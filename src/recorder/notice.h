#pragma once

#include <set>
#include <string>
#include <string_view>

namespace stepwatch::recorder {

// Prints one line on stderr, unless that would block.
void notice(std::string_view message);

// Prints each topic's first warning only, and only so many topics. Not thread-safe.
class Warnings {
 public:
  void warn(std::string_view topic, std::string_view message);
  bool has_warned(std::string_view topic) const { return topics_.contains(topic); }

 private:
  std::set<std::string, std::less<>> topics_;
};

}  // namespace stepwatch::recorder
