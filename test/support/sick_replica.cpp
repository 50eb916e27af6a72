#include "support/sick_replica.hpp"

#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <utility>

#include "support/eventually.hpp"

namespace hads::test {
namespace {

/// Waits until `query` returns a row, and gives its first value.
std::string awaitValue(const DatabaseServer& server, const std::string& query) {
  Rows rows;
  if (!eventually([&] { return !(rows = server.sql(query)).empty(); })) {
    throw std::runtime_error{"no row came from: " + query};
  }
  return rows[0].at(0);
}

/// PostgreSQL sends its standbys only the log that it has flushed, which a commit forces.
void flushWal(const DatabaseServer& primary) {
  primary.sql("SET synchronous_commit = local; SELECT pg_logical_emit_message(true, 'flush', '')");
}

}  // namespace

std::string_view describe(Sickness sickness) {
  constexpr std::array<std::string_view, kSicknesses.size()> kNames{
      "frozen",       "all packets lost",  "pooled links lost", "pooled links silent",
      "table locked", "every query fails", "100 ms added"};
  return kNames.at(static_cast<std::size_t>(sickness));
}

void spareProbes(Relay& relay, ServerKind kind) {
  relay.spareSendersOf(isPostgres(kind) ? "WHERE pg_is_in_recovery()"
                                        : "@@global.innodb_read_only");
}

SickReplica::SickReplica(Parts parts) : parts_{std::move(parts)} {
  spareProbes(parts_.relay, parts_.replica.kind());
}

SickReplica::~SickReplica() {
  try {
    heal();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "could not heal the replica: %s\n", error.what());
  }
}

void SickReplica::inflict(Sickness sickness) {
  heal();
  const bool postgres = isPostgres(parts_.replica.kind());
  cure_ = [this] { parts_.relay.resume(); };
  switch (sickness) {
    case Sickness::frozen:
      cure_ = [this] { parts_.replica.thaw(); };
      parts_.replica.freeze();
      break;
    case Sickness::packetsLost:
      parts_.relay.inflictOnAll(Relay::Fault::drop);
      break;
    case Sickness::pooledLinksLost:
      parts_.relay.inflictOnExisting(Relay::Fault::drop);
      break;
    case Sickness::pooledLinksSilent:
      parts_.relay.inflictOnExisting(Relay::Fault::discard);
      break;
    case Sickness::tableLocked:
      postgres ? lockOnPostgres() : lockOnMysql();
      break;
    case Sickness::queriesFail:
      postgres ? failOnPostgres() : failOnMysql();
      break;
    case Sickness::slow:
      parts_.relay.delayRoundTrips(std::chrono::milliseconds{100});
      break;
  }
}

void SickReplica::heal() {
  if (const auto cure = std::exchange(cure_, nullptr)) cure();
}

void SickReplica::holdLock(const DatabaseServer& server, const std::string& statements) {
  // The future keeps the error with which the killed session ends, and nobody asks for it.
  lockHolder_ = std::async(std::launch::async, [&server, statements] { server.sql(statements); });
}

// A standby cannot lock a table by itself. It replays the primary's lock, and is paused before it
// replays the release. The other standbys replay both at once, afterwards.
void SickReplica::lockOnPostgres() {
  const DatabaseServer& primary = parts_.primary;
  const std::string holder =
      "SELECT pid FROM pg_locks WHERE granted AND mode = 'AccessExclusiveLock' AND relation = '" +
      parts_.table + "'::regclass";
  const std::string noHolder = "SELECT 1 WHERE NOT EXISTS (" + holder + ")";
  cure_ = [this, noHolder] {
    parts_.replica.resumeReplay();
    awaitValue(parts_.replica, noHolder);
  };

  for (DatabaseServer* other : parts_.otherReplicas) other->pauseReplay();
  holdLock(primary, "BEGIN; LOCK TABLE " + parts_.table + "; SELECT pg_sleep(60)");
  const std::string pid = awaitValue(primary, holder);
  flushWal(primary);
  awaitValue(parts_.replica, holder);
  parts_.replica.pauseReplay();
  primary.sql("SELECT pg_cancel_backend(" + pid + ")");
  lockHolder_.wait();
  flushWal(primary);
  for (DatabaseServer* other : parts_.otherReplicas) other->resumeReplay();
}

void SickReplica::lockOnMysql() {
  const std::string sleep = "SELECT sleep(60) AS holding_a_lock";
  holdLock(parts_.replica, "LOCK TABLES " + parts_.table + " WRITE;" + sleep);
  const std::string id = awaitValue(
      parts_.replica, "SELECT id FROM information_schema.processlist WHERE info = '" + sleep + "'");
  cure_ = [this, id] {
    parts_.replica.sql("KILL " + id);
    lockHolder_.wait();
  };
}

// A row security policy raises the error of a missing data file, on this server only. Removing the
// file itself would not affect sessions that have it open, and would break the replay of writes.
void SickReplica::failOnPostgres() {
  const std::string alter = "ALTER TABLE " + parts_.table;
  const auto replicate = [this](const std::string& statements) {
    parts_.primary.sql(statements);
    parts_.replica.catchUpWith(parts_.primary);
  };
  replicate(alter + " ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;" +
            "CREATE FUNCTION data_file_opens() RETURNS bool STABLE LANGUAGE plpgsql AS $$ BEGIN "
            "IF current_setting('port') = '" +
            std::to_string(parts_.replica.port()) +
            "' THEN RAISE undefined_file USING MESSAGE = 'could not open the data file'; END IF;"
            "RETURN true; END $$;"
            "CREATE POLICY data_file ON " +
            parts_.table + " USING (data_file_opens())");
  cure_ = [=] {
    replicate(alter + " DISABLE ROW LEVEL SECURITY; DROP FUNCTION data_file_opens CASCADE");
  };
}

// Replay is paused because a replicated write to the missing table would stop it for good.
void SickReplica::failOnMysql() {
  const auto rename = [this](const std::string& from, const std::string& to) {
    parts_.replica.sql("SET sql_log_bin = 0; RENAME TABLE " + from + " TO " + to);
  };
  const std::string hidden = parts_.table + "_hidden";
  parts_.replica.pauseReplay();
  rename(parts_.table, hidden);
  cure_ = [=, this] {
    rename(hidden, parts_.table);
    parts_.replica.resumeReplay();
  };
}

}  // namespace hads::test
