#pragma once

#include <string>
#include <string_view>

#include "hads/error.hpp"

namespace hads::detail {

/// Text that cannot be parsed. The message quotes none of it.
class SyntaxError : public ConfigError {
 public:
  SyntaxError(int line, const std::string& cause);

  int line() const noexcept { return line_; }
  /// The message without the line.
  const std::string& cause() const noexcept { return cause_; }

 private:
  int line_;
  std::string cause_;
};

/// The text without a byte order mark. Throws `SyntaxError` for UTF-16 and binary data.
std::string_view plainText(std::string_view bytes);

}  // namespace hads::detail
