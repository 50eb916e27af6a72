#pragma once

#include <chrono>
#include <string_view>

#include "hads/config.hpp"

namespace hads::detail::zookeeper {

/// How long a member's znode may be missing before that means anything. Patroni deletes it and
/// creates it again when its session is new, and older versions also when its state or tags change.
inline constexpr Duration kPatroniRecreateTime = std::chrono::seconds{3};

/// Reads the JSON that Patroni keeps for a member as the keys `host`, `port` and, for a member
/// tagged `noloadbalance`, `weight`. Nothing else is taken: not the credentials, and not the state,
/// role or log position, which change all the time and which probes learn sooner. Throws
/// `ConfigError`, whose message quotes no value.
Properties patroniMemberFields(std::string_view data);

}  // namespace hads::detail::zookeeper
