#include "cli/screen.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string_view>

namespace stepwatch::cli {
namespace {

// The alternate screen, with no cursor and no wrapping; and back.
constexpr std::string_view kEnter = "\033[?1049h\033[?25l\033[?7l";
constexpr std::string_view kLeave = "\033[?7h\033[?25h\033[?1049l";

termios original_mode;

void restore() {
  [[maybe_unused]] const ssize_t written = ::write(STDOUT_FILENO, kLeave.data(), kLeave.size());
  ::tcsetattr(STDIN_FILENO, TCSANOW, &original_mode);
}

void restore_and_end(int number) {
  restore();
  ::_exit(128 + number);
}

}  // namespace

bool Screen::is_available() { return ::isatty(STDOUT_FILENO) != 0; }

size_t Screen::height() {
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 ? size.ws_row : 24;
}

Screen::Screen() : has_keyboard_(::tcgetattr(STDIN_FILENO, &original_mode) == 0) {
  // One write for each frame, so that none is seen half drawn.
  static char frame[1 << 16];
  std::setvbuf(stdout, frame, _IOFBF, sizeof frame);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) std::signal(number, restore_and_end);
  std::signal(SIGTSTP, SIG_IGN);
  termios mode = original_mode;
  mode.c_lflag &= ~(ICANON | ECHO);
  if (has_keyboard_) ::tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  std::fputs(kEnter.data(), stdout);
}

Screen::~Screen() {
  std::fflush(stdout);
  restore();
}

void Screen::draw(const std::function<void()>& print) {
  std::fputs("\033[H\033[J", stdout);
  print();
  std::fflush(stdout);
}

bool Screen::wait(double seconds) const {
  pollfd keyboard{has_keyboard_ ? STDIN_FILENO : -1, POLLIN, 0};
  if (::poll(&keyboard, 1, static_cast<int>(seconds * 1000)) <= 0) return true;
  char key = 0;
  return ::read(STDIN_FILENO, &key, 1) == 1 && key != 'q' && key != 'Q';
}

}  // namespace stepwatch::cli
