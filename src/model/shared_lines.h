#pragma once

#include <deque>
#include <map>

#include "model/output.h"

namespace stepwatch::model {

// A line, as the first of these ranks printed it.
struct SharedLine {
  Line line;
  std::vector<int> ranks;  // ascending
};

// Joins the lines that several ranks print alike, at the same step or at about the same time. They
// may differ in a rank's own label, such as "[rank3]", and in the time of day.
class SharedLines {
 public:
  // In the order of time.
  void add(Line line);

  // Takes those that began up to this time, oldest first. A rank that prints one of them later gets
  // a line of its own.
  std::vector<SharedLine> take_until(double time);

 private:
  using Key = std::tuple<int, std::string, std::string>;  // attempt, stream and text

  // The open lines of one key, by their numbers, and for each rank the last that it has joined.
  struct Alike {
    std::deque<size_t> numbers;
    std::map<int, size_t> joined;
  };

  static Key key_of(const Line& line);

  std::deque<SharedLine> open_;
  size_t taken_ = 0;  // a line's number is its index plus this
  std::map<Key, Alike> alike_;
};

}  // namespace stepwatch::model
