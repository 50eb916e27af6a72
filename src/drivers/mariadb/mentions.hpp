#pragma once

#include <compare>
#include <map>
#include <string>
#include <string_view>

namespace hads::detail::mariadb {

/// A table or a view, or else a stored routine.
struct ObjectName {
  /// Empty for the default one.
  std::string schema;
  bool routine = false;
  /// A routine's is in lower case.
  std::string name;

  auto operator<=>(const ObjectName&) const = default;
};

/// Results of earlier statements that a session remembers.
struct Recall {
  /// `LAST_INSERT_ID()`.
  bool key = false;
  bool rowCount = false;
  bool foundRows = false;
  bool warnings = false;
  /// `LASTVAL()`.
  bool sequences = false;

  bool operator==(const Recall&) const = default;
};

/// What a statement, or the body of a stored program, names.
struct Mentions {
  /// It may list too many. The value is false for a name that may be a built-in function's.
  std::map<ObjectName, bool> objects;
  /// It has INSERT, UPDATE, DELETE, REPLACE or LOAD.
  bool changesRows = false;
  bool selects = false;
  /// It has CREATE, ALTER, DROP or RENAME.
  bool defines = false;
  /// It has a SET that may assign a variable.
  bool assigns = false;
  /// It asks about the statement before it, so nothing may run in between.
  bool readsDiagnostics = false;
  /// It has SET TRANSACTION, which the next query of any table would use up.
  bool setsNextTransaction = false;
  Recall recalls;
  /// It is a SHOW of something other than warnings.
  bool lists = false;
  /// It has ON DUPLICATE KEY UPDATE.
  bool upserts = false;
  /// It has INSERT or REPLACE, with RETURNING.
  bool returnsInserted = false;
  /// It has NEXTVAL or NEXT VALUE, which sets `LASTVAL()`.
  bool drawsFromSequence = false;

  bool operator==(const Mentions&) const = default;
};

Mentions findMentions(std::string_view sql, bool backslashEscapes);

}  // namespace hads::detail::mariadb
