#include "drivers/mariadb/other_sessions.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

#include "base/ascii.hpp"

namespace hads::detail::mariadb {
namespace {

struct ListedSession {
  /// The id belongs to another client: the server has restarted within a second.
  bool otherClient = false;
  bool waitsForClient = false;
};

/// The list shows an ordinary user only its own sessions, and not even those while they run a
/// routine or trigger with another definer's rights.
std::optional<ListedSession> findListed(Channel& channel, const SessionName& session) {
  constexpr std::array<std::string_view, 4> kNetworkStates{
      "Reading from net", "Writing to net", "Receiving from client", "Sending to client"};
  const std::vector<ResultSet> sets = channel.command(fmt::format(
      "SELECT host, command, state FROM information_schema.processlist WHERE id = {} LIMIT 1",
      session.id));
  const auto cells = sets.empty() ? std::vector<std::string>{} : firstRow(sets.back());
  if (cells.size() != 3) return std::nullopt;
  // Within a routine, the host may be shown without its port.
  const std::string port = portOf(cells[0]);
  return ListedSession{
      .otherClient = !port.empty() && port != session.port,
      .waitsForClient = cells[1] == "Sleep" || std::ranges::count(kNetworkStates, cells[2]) > 0};
}

bool saysNoSuchSession(const SqlError& error) noexcept {
  return error.vendorCode() == static_cast<int>(kNoSuchSession);
}

/// The servers look the id up before they check the right to see its plan.
bool isUnusedId(Channel& channel, std::uint64_t id) {
  const bool mysql = channel.flavour() == Flavour::mysql;
  try {
    channel.command(
        fmt::format("{} {}", mysql ? "EXPLAIN FOR CONNECTION" : "SHOW EXPLAIN FOR", id));
  } catch (const SqlError& error) {
    return saysNoSuchSession(error);
  }
  return false;
}

}  // namespace

std::string toText(const SessionName& name) {
  return fmt::format("{}/{}/{}", name.server, name.id, name.port);
}

std::optional<SessionName> parseSessionName(std::string_view text) {
  SessionName name;
  name.server = ascii::takeUntil(text, '/');
  const std::string_view id = ascii::takeUntil(text, '/');
  name.port = text;
  const auto [stop, error] = std::from_chars(id.data(), id.data() + id.size(), name.id);
  if (error != std::errc{} || stop != id.data() + id.size()) return std::nullopt;
  return name;
}

SessionActivity askActivity(Channel& channel, const SessionName& session) {
  using enum SessionActivity;
  try {
    const std::optional<ListedSession> listed = findListed(channel, session);
    if (!listed) return isUnusedId(channel, session.id) ? gone : unknown;
    if (listed->otherClient) return unknown;
    return listed->waitsForClient ? waitingForClient : working;
  } catch (const SqlError&) {
    return unknown;
  }
}

/// The address may by now lead to another server, or to another run that counts ids from 1 again.
/// Within one run an id is not given out twice.
void killSession(Channel& channel, const SessionName& session, bool endSession) {
  if (askIdentity(channel) != session.server) return;
  if (const auto listed = findListed(channel, session); listed && listed->otherClient) return;
  try {
    channel.command(fmt::format("KILL {} {}", endSession ? "CONNECTION" : "QUERY", session.id));
  } catch (const SqlError& error) {
    if (!saysNoSuchSession(error)) throw;
  }
}

}  // namespace hads::detail::mariadb
