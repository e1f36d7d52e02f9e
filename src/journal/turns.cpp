#include "journal/turns.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"

namespace stepwatch::journal {

uint64_t Turns::highest() const {
  uint64_t highest = 0;
  for (const std::string& name : list_folder(folder_))
    highest = std::max(highest, parse_number<uint64_t>(name).value_or(0));
  return highest;
}

Turns::Turn Turns::latest() const {
  // A node may see a folder's list of some seconds ago, but a new name is looked up at the server.
  Turn turn{highest()};
  while (fs::exists(folder_ / std::to_string(turn.number + 1))) ++turn.number;
  turn.note = read_small_file(folder_ / std::to_string(turn.number)).value_or("");
  return turn;
}

bool Turns::take_after(uint64_t number, std::string_view note) const {
  constexpr uint64_t kKeptTurns = 16;
  create_folders_in(directory_, folder_);
  try {
    const File turn(folder_ / std::to_string(number + 1), O_WRONLY | O_CREAT | O_EXCL);
    ::fchmod(turn.descriptor(), 0644);  // whoever may enter the folder must see who holds it
    turn.write_at(0, note);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::file_exists) return false;
    throw;
  }
  std::error_code of_another_user;
  if (number >= kKeptTurns)
    fs::remove(folder_ / std::to_string(number + 1 - kKeptTurns), of_another_user);
  // A process that has been away for long may have made a turn again that was already removed.
  return highest() <= number + 1;
}

}  // namespace stepwatch::journal
