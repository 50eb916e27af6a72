#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "generator.hpp"
#include "hads/data_source.hpp"
#include "support/database_server.hpp"

namespace hads::test {

/// A database under test, with the tables `kind (id, name)` and `pet (id, n, word)`.
class Subject {
 public:
  /// SQLite, and each server that this run has.
  static const std::vector<Subject>& all();

  /// A server of that kind, or else an SQLite file in `folder`.
  Subject(std::optional<ServerKind> kind, const TempDir& folder);

  const std::string& name() const { return name_; }
  Family family() const { return family_; }

  /// A pool of one connection, so that each borrower gets the same session.
  PooledDataSource pool(int statementCacheSize = 256) const;
  /// The same, for sessions that are asked to be five and a half hours ahead of UTC.
  PooledDataSource zonedPool(int statementCacheSize = 256) const;
  /// A new session.
  Connection fresh() const;
  /// Runs a script on a server, as its administrator.
  void administer(const std::string& script) const { server_->sql(script); }
  /// The answer that the database's own client library gets, on a new session.
  std::string rawAnswer(const std::string& sql) const;

 private:
  NodeConfig node() const;
  Rows rawRows(const std::string& sql) const;

  std::string name_ = "sqlite";
  Family family_ = Family::sqlite;
  const DatabaseServer* server_ = nullptr;
  std::string file_;
};

/// The answer to a statement that the database refused.
constexpr const char* kRefused = "refused";

/// Rows as text, in the form of `rawAnswer`.
std::string textOf(const ResultSet& rows);
/// What `run` gives, or `kRefused` if it throws an `SqlError`.
std::string answerOf(const std::function<std::string()>& run);

}  // namespace hads::test
