#pragma once

#include <cerrno>
#include <string>

namespace hads::detail {

/// The name under which this program was started, without its folder. It is cut to the 63 bytes
/// that PostgreSQL keeps of an application's name.
inline std::string programName() {
  return std::string{program_invocation_short_name}.substr(0, 63);
}

}  // namespace hads::detail
