#pragma once

#include <functional>

namespace stepwatch::cli {

// Takes over the terminal, and gives it back as it was, also when a signal ends the program.
class Screen {
 public:
  static bool is_available();
  static size_t height();

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  // Replaces what is shown by what `print` writes to stdout.
  void draw(const std::function<void()>& print);

  // Returns false if the user quit meanwhile.
  bool wait(double seconds) const;

 private:
  bool has_keyboard_;
};

}  // namespace stepwatch::cli
