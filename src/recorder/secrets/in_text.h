// Finds secrets in free text, which may be prose, code, a command line or a printed config.
//
// What is written as a setting (`--api-key x`, `password=x`, `"password": "x"`) is judged by its
// name. Anything else ("The secret: practice", `token == '('`) needs a value that looks like one.
#pragma once

#include <string>
#include <string_view>

namespace stepwatch::recorder {

std::string without_secrets(std::string_view text);

// Hides the body of a private key that is printed line by line. It holds no pointers.
class PrivateKeyLines {
 public:
  // Call it for each line of one stream, in order.
  bool is_in_key(std::string_view line);

 private:
  bool has_begun_ = false;
};

}  // namespace stepwatch::recorder
