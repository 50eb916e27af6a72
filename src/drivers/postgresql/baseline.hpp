#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "drivers/postgresql/wire.hpp"

// The state in which a session is lent, and the commands that bring it back.

namespace hads::detail::pg {

/// The names and values of server settings.
using Settings = std::vector<std::pair<std::string, std::string>>;

struct Baseline {
  Settings settings{};
  Isolation isolation = Isolation::serverDefault;
  /// The next transaction may run in another server session, so each has to be set up.
  bool perTransaction = false;
  /// What a pooler has set on the session for this client. A reset would make it forget them.
  Settings fromPooler{};
  /// Lists the temporary tables, locks, cursors, prepared statements and channels that the init SQL
  /// left, with a digest of each table's rows. Empty if there are none.
  std::string objects{};
  /// The init SQL may have made settings that cannot be listed, so only it can make them again.
  bool incomplete = false;

  /// Whether `undo` gives the whole of it.
  bool isOnlySettings() const noexcept { return objects.empty() && !incomplete; }

  bool hasTables() const noexcept { return objects.find("rows") != std::string::npos; }

  bool isEmpty() const noexcept {
    return settings.empty() && isolation == Isolation::serverDefault;
  }
  bool refusesWrites() const noexcept;

  /// The commands that apply it to a session of the connection's own.
  std::vector<std::string> apply() const;
  /// The commands that apply its settings to one transaction on a shared session.
  std::vector<std::string> applyLocally() const;
  /// The commands that apply it to a shared session which is held until its reset, unless they have
  /// done so before. With `midway`, the open transaction keeps the values that it has.
  std::vector<std::string> applyOnce(bool midway) const;
  /// The commands that take a session back to it. They spare the driver's prepared statements, and
  /// every kind of object if the init SQL left any.
  std::vector<std::string> undo() const;
  /// Adds what `initSql` has just done to the session.
  void addEffectsOf(std::span<const std::string> initSql, Wire& wire, Waiter& waiter);
};

/// Gives `Baseline::objects` as they are now.
extern const std::string_view kListObjects;

/// The server says in a warning that a commit has given up waiting for its standby. This command
/// lets warnings through, for the session or, with `local`, for the transaction.
std::string hearWarnings(bool local);

/// A string literal that means the same whatever `standard_conforming_strings` says.
std::string escapedLiteral(std::string_view text);

/// The level as SQL spells it. Requires a level other than the default.
const char* isolationName(Isolation isolation) noexcept;

}  // namespace hads::detail::pg
