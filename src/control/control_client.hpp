#pragma once

#include <stop_token>
#include <string>

#include "control/reply.hpp"
#include "control/request.hpp"
#include "hads/options.hpp"

namespace hads::detail::control {

constexpr std::chrono::milliseconds kDefaultTimeout{1500};

/// How to reach an application's control channel.
struct Target {
  std::string endpoint{};
  /// For `tcp://`: the client's key file, and the application's public key.
  std::string keyFile{};
  std::string serverKey{};
  Duration timeout = kDefaultTimeout;
  /// Ends the wait for a reply early.
  std::stop_token stop{};
};

/// Sends one request on a connection of its own. Throws `ConfigError` if the target is wrong in
/// itself, and `Error`, saying why, if no reply comes in time.
Reply ask(const Target& target, const Request& request);

}  // namespace hads::detail::control
