#include "drivers/postgresql/inquiry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/ascii.hpp"
#include "drivers/postgresql/position.hpp"
#include "drivers/postgresql/server_run.hpp"
#include "drivers/postgresql/statement.hpp"

namespace hads::detail::pg {
namespace {

/// The timeline is read from the name of the current log file, because the control file learns of
/// a promotion only at the next checkpoint. A server that has streamed the log and is no longer in
/// recovery has been promoted, where its replay ended.
constexpr const char* kPrimaryColumns = R"(
  system_identifier, substr(pg_walfile_name(pg_current_wal_lsn()), 1, 8),
  pg_current_wal_flush_lsn() - '0/0',
  CASE WHEN pg_last_wal_receive_lsn() IS NOT NULL THEN pg_last_wal_replay_lsn() - '0/0' END)";

/// Only members of `pg_read_all_stats` see `received_tli`.
constexpr const char* kStandbyColumns = R"(
  system_identifier,
  to_hex(greatest((SELECT received_tli FROM pg_stat_wal_receiver),
                  (pg_control_recovery()).min_recovery_end_timeline,
                  (pg_control_checkpoint()).timeline_id)),
  pg_last_wal_replay_lsn() - '0/0', NULL::numeric)";

constexpr const char* kWritable =
    "NOT pg_is_in_recovery() AND current_setting('default_transaction_read_only') = 'off'";

constexpr const char* kSerializable =
    "current_setting('default_transaction_isolation') = 'serializable'";

/// The columns that follow those of a position.
constexpr int kAfterPosition = 4;

std::uint64_t numberAt(const Result& row, int column, int base = 10) noexcept {
  std::string_view text = textAt(row, column);
  // The system identifier is unsigned, and is shown as signed.
  const bool negative = text.starts_with('-');
  text.remove_prefix(negative ? 1 : 0);
  std::uint64_t number = 0;
  std::from_chars(text.begin(), text.end(), number, base);
  return negative ? 0 - number : number;
}

Position positionIn(const Result& row, Position::Source source) noexcept {
  return {source, numberAt(row, 0), numberAt(row, 1, 16), numberAt(row, 2), numberAt(row, 3)};
}

Result askRow(Backend& backend, std::string sql, Waiter& waiter) {
  return Query{backend, std::move(sql), false}.run({}, waiter);
}

std::string fullStatusSql(const std::string& serverRun) {
  // The standby's half comes first. In the other order, a promotion between the two gives no row.
  return fmt::format(R"(
    SELECT *, {}, {}, {}, current_database(), pg_last_wal_receive_lsn() - '0/0'
    FROM (SELECT {}, true FROM pg_control_system() WHERE pg_is_in_recovery() UNION ALL
          SELECT {}, false FROM pg_control_system() WHERE NOT pg_is_in_recovery()) AS log LIMIT 1)",
                     kWritable, serverRun, kSerializable, kStandbyColumns, kPrimaryColumns);
}

std::string roleSql(const std::string& serverRun) {
  return fmt::format(
      "SELECT {}, EXISTS (SELECT 1 WHERE pg_is_in_recovery()), {}, {}, current_database()",
      kWritable, kSerializable, serverRun);
}

ServerStatus roleIn(const Result& row) {
  ServerStatus status;
  status.writable = textAt(row, 0) == "t";
  status.refusesSerializable = textAt(row, 1) == "t";
  status.serializableByDefault = textAt(row, 2) == "t";
  status.identity = textAt(row, 3);
  status.database = textAt(row, 4);
  status.replication.active = status.refusesSerializable;
  return status;
}

/// The insert position skips the header of a new page, where no record ever ends.
std::uint64_t endOfLastRecord(std::uint64_t insert, std::uint64_t inFile, std::uint64_t pageSize) {
  constexpr std::uint64_t kFileHeader = 40;
  constexpr std::uint64_t kPageHeader = 24;
  if (inFile == kFileHeader) return insert - kFileHeader;
  return pageSize != 0 && insert % pageSize == kPageHeader ? insert - kPageHeader : insert;
}

std::string positionAfterCommit(const Result& row, bool flushed) {
  if (PQntuples(row.get()) == 0) return {};
  Position position = positionIn(row, Position::Source::commit);
  // The insert position is the last resort: it also covers what others have not flushed, and a
  // standby gets only what has been.
  if (!flushed) {
    position.lsn =
        endOfLastRecord(numberAt(row, kAfterPosition + 1), numberAt(row, kAfterPosition + 2),
                        numberAt(row, kAfterPosition + 3));
  }
  return position.text();
}

ServerStatus statusIn(const Result& row) {
  const bool standby = textAt(row, kAfterPosition) == "t";
  const Position position =
      positionIn(row, standby ? Position::Source::standby : Position::Source::primary);
  ServerStatus status;
  status.writable = !standby && textAt(row, kAfterPosition + 1) == "t";
  status.cluster = textAt(row, 0);
  status.identity = textAt(row, kAfterPosition + 2);
  status.epoch = position.timeline;
  status.position = position.text();
  status.refusesSerializable = standby;
  status.serializableByDefault = textAt(row, kAfterPosition + 3) == "t";
  status.database = textAt(row, kAfterPosition + 4);
  status.replication = {
      .active = standby,
      .applied = {{"", position.lsn}},
      .logEnd = std::max(position.lsn, standby ? numberAt(row, kAfterPosition + 5) : 0),
      .epochStart = position.fork};
  return status;
}

/// As in `16/B374D848`.
std::uint64_t lsnAt(const Result& row, int column) noexcept {
  std::string_view low = textAt(row, column);
  const std::string_view high = ascii::takeUntil(low, '/');
  std::array<std::uint64_t, 2> parts{};
  std::from_chars(high.begin(), high.end(), parts[0], 16);
  std::from_chars(low.begin(), low.end(), parts[1], 16);
  return parts[0] << 32U | parts[1];
}

}  // namespace

ServerStatus askStatus(Backend& backend, Refusals& refusals, Waiter& waiter) {
  const auto attempt = [&](Question question, std::string (*sqlWith)(const std::string&)) {
    return refusals.attempt(question, [&] {
      return askWithServerRun(backend.wire, refusals, waiter, [&](const std::string& serverRun) {
        return askRow(backend, sqlWith(serverRun), waiter);
      });
    });
  };
  backend.known.status.reset();
  if (const auto row = attempt(Question::position, fullStatusSql)) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a full one always answers.
    return *progressIn(*row, false, backend);
  }
  auto row = attempt(Question::identity, roleSql);
  ServerStatus status = roleIn(row ? std::move(*row) : askRow(backend, roleSql("NULL"), waiter));
  status.whyNoPosition = refusals.why(Question::position);
  return status;
}

bool knowsStatus(const Backend& backend) noexcept {
  return backend.known.status && coarseNow() < backend.known.until;
}

const char* progressSql(bool quick) {
  static const std::string full = fullStatusSql(usualServerRun());
  // The role is asked last, so that a promotion in between shows.
  return quick ? R"(
    SELECT CASE WHEN pg_catalog.pg_is_in_recovery() THEN pg_catalog.pg_last_wal_replay_lsn()
                ELSE pg_catalog.pg_current_wal_flush_lsn() END::pg_catalog.text,
           pg_catalog.pg_is_in_recovery()::pg_catalog.text,
           pg_catalog.current_setting('default_transaction_read_only'))"
               : full.c_str();
}

std::optional<ServerStatus> progressIn(const Result& row, bool quick, Backend& backend) {
  // A standby can move to another timeline unnoticed.
  constexpr Duration kStatusLasts = std::chrono::seconds{1};
  auto& known = backend.known;
  if (!quick) {
    known.until = coarseNow() + kStatusLasts;
    return known.status = statusIn(row);
  }
  const bool standby = textAt(row, 1) == "true";
  std::optional<Position> position =
      known.status ? Position::parse(known.status->position) : std::nullopt;
  if (!position || !known.status || standby != known.status->refusesSerializable) {
    known.status.reset();
    return std::nullopt;
  }
  position->lsn = lsnAt(row, 0);
  ServerStatus status;
  status.writable = !standby && textAt(row, 2) == "off";
  status.identity = known.status->identity;
  status.epoch = known.status->epoch;
  status.position = position->text();
  return status;
}

const char* commitPositionSql(bool quick) {
  // A standby gives no row. An error would count as a refusal, and outlast its promotion.
  static const std::string full = fmt::format(R"(
    SELECT a::text, b, c::text, d::text, e, f::text, g::text, h FROM (
      SELECT {}, current_setting('synchronous_commit'), lsn - '0/0',
             (pg_walfile_name_offset(lsn)).file_offset, current_setting('wal_block_size')
      FROM pg_control_system(),
           (SELECT pg_current_wal_insert_lsn() AS lsn WHERE NOT pg_is_in_recovery()) AS log
    ) AS answer(a, b, c, d, e, f, g, h))",
                                              kPrimaryColumns);
  return quick ? R"(
    SELECT pg_catalog.pg_current_wal_flush_lsn(), pg_catalog.current_setting('synchronous_commit'),
           pg_catalog.pg_walfile_name(pg_catalog.pg_current_wal_lsn())
    WHERE NOT pg_catalog.pg_is_in_recovery())"
               : full.c_str();
}

std::string askCommitPosition(Query& question, Refusals& refusals, Waiter& waiter) {
  const auto ask = [&] { return question.run({}, waiter); };
  return positionAfterCommit(refusals.attempt(Question::commitPosition, ask).value_or(nullptr),
                             false);
}

std::optional<std::string> commitPositionIn(const Result& row, bool quick, bool flushed,
                                            Backend& backend) {
  std::optional<Position>& known = backend.known.commit;
  flushed = flushed && textAt(row, quick ? 1 : kAfterPosition) != "off";
  if (!quick) {
    std::string position = positionAfterCommit(row, flushed);
    known = flushed ? Position::parse(position) : std::nullopt;
    return position;
  }
  // Behind a pooler, another server may have answered.
  if (known && (!flushed || !textAt(row, 2).starts_with(fmt::format("{:08X}", known->timeline))))
    known.reset();
  if (!known) return std::nullopt;
  known->lsn = lsnAt(row, 0);
  return known->text();
}

}  // namespace hads::detail::pg
