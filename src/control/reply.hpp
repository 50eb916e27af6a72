#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "control/activity.hpp"
#include "control/request.hpp"
#include "hads/event.hpp"
#include "hads/status.hpp"

namespace hads::detail::control {

/// An event as it travels. Its kind is text, because a newer application may have more kinds.
struct EventRecord {
  std::uint64_t sequence = 0;
  /// RFC 3339, in UTC.
  std::string time;
  std::string severity;
  std::string kind;
  std::string node;
  std::string message;
};

EventRecord toRecord(const Event& event);

/// Of the optional parts, a reply has the refusal or the one that its request asked for.
struct Reply {
  /// Differs for each run of the application.
  std::string instance{};
  std::optional<Refusal> refusal{};
  std::optional<Status> status{};
  std::optional<std::vector<EventRecord>> events{};
  /// The full name of the node that was drained or resumed.
  std::optional<std::string> node{};
  std::optional<Activity> activity{};
};

std::string encode(const Reply& reply);
/// Throws `Error` if the text is no reply.
Reply parseReply(std::string_view text);

/// One line of JSON, as inside a reply.
std::string encode(const Status& status);
std::string encode(const EventRecord& event);
std::string encode(const Activity& activity);

/// `primary`, `replica` or `unknown`.
std::string_view roleName(Role role);

}  // namespace hads::detail::control
