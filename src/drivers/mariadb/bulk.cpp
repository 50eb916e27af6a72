#include "drivers/mariadb/bulk.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "base/ascii.hpp"
#include "drivers/mariadb/bindings.hpp"
#include "drivers/mariadb/catalog_query.hpp"
#include "drivers/mariadb/server_facts.hpp"

namespace hads::detail::mariadb {
namespace {

constexpr std::size_t kMostBytesInPart = std::size_t{1} << 20U;

/// The most rows, up to `rows`, that leave no gap in AUTO_INCREMENT ids when sent in bulk. The
/// server reserves 1, 2, 4 and so on, and drops those that are left at the end of the command.
constexpr std::size_t rowsWithoutGap(std::size_t rows) noexcept {
  return std::bit_floor(rows + 1) - 1;
}

bool offersBulk(MYSQL* handle) noexcept {
  unsigned long offered = 0;
  mariadb_get_infov(handle, MARIADB_CONNECTION_EXTENDED_SERVER_CAPABILITIES, &offered);
  return kCanBindRows && (offered & (MARIADB_CLIENT_STMT_BULK_OPERATIONS >> 32U)) != 0;
}

BatchPath bulkPathInto(Channel& channel, const PlainInsert& insert) {
  const bool qualified = !insert.database.empty();
  const std::vector<ResultSet> sets = channel.command(fmt::format(
      "SELECT (SELECT MAX(engine) FROM information_schema.tables "
      "WHERE table_schema = {0} AND table_name = {1}), "
      "(SELECT COUNT(*) FROM information_schema.triggers WHERE event_object_schema = {0} "
      "AND event_object_table = {1} AND event_manipulation = 'INSERT'), @@sql_mode LIMIT 1; "
      "SHOW CREATE TABLE {2}",
      qualified ? hexLiteral(insert.database) : "DATABASE()", hexLiteral(insert.table),
      insert.quotedTable()));
  if (sets.size() != 2) return BatchPath::loop;
  const std::vector<std::string> listed = firstRow(sets[0]);
  const std::vector<std::string> shown = firstRow(sets[1]);
  if (listed.size() != 3 || shown.size() != 2 || ascii::contains(listed[2], "EMPTY_STRING_IS_NULL"))
    return BatchPath::loop;
  // A temporary table hides the listed one of its name, and has no triggers.
  const std::string& definition = shown[1];
  const bool suitable = definition.starts_with("CREATE TEMPORARY")
                            ? ascii::contains(definition, "\n) ENGINE=InnoDB")
                            : listed[0] == "InnoDB" && listed[1] == "0";
  if (!suitable) return BatchPath::loop;
  return ascii::contains(definition, "AUTO_INCREMENT") ? BatchPath::bulkWithIds : BatchPath::bulk;
}

}  // namespace

BatchPlan::BatchPlan(Channel& channel, std::string_view sql, const HiddenEffects& hidden)
    : bytes_{std::min(kMostBytesInPart, channel.packetLimit() / 2)} {
  std::optional<PlainInsert> insert = parsePlainInsert(sql);
  if (!insert) return;
  try {
    if (channel.flavour() == Flavour::mysql) {
      multiRow_ = MultiRowInsert::ifSameAsLoop(channel, std::move(*insert), hidden);
      if (multiRow_) path_ = BatchPath::multiRow;
    } else if (offersBulk(channel.handle())) {
      path_ = bulkPathInto(channel, *insert);
    }
  } catch (const SqlError& error) {
    // The statement itself reports a missing table, and may run with rights on some columns only.
    const bool stopped =
        error.kind() == SqlErrorKind::interrupted || error.kind() == SqlErrorKind::lockTimeout;
    if (stopped || channel.transactionState() == TransactionState::failed) throw;
  }
}

std::size_t BatchPlan::nextPart(std::span<const Value> values, std::size_t rows,
                                std::size_t most) const {
  if (path_ == BatchPath::loop || most == 1) return 1;
  const std::size_t width = values.size() / rows;
  const auto next = values.first(std::min(most, rows) * width);
  if (multiRow_) return multiRow_->rowsTogether(next, width, bytes_);
  const std::size_t count = Bindings::rowsAlike(next, width, bytes_);
  return path_ == BatchPath::bulkWithIds && count < rows ? rowsWithoutGap(count) : count;
}

}  // namespace hads::detail::mariadb
