#include "drivers/mariadb/statement.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.hpp"
#include "sqltext/lexer.hpp"

namespace hads::detail::mariadb {
namespace {

constexpr std::size_t kFetchBytes = std::size_t{64} << 10U;
constexpr std::size_t kBulkBytes = std::size_t{1} << 20U;

std::string verbOf(std::string_view sql) {
  SqlLexer lexer{sql, SqlDialect::mysql, true};
  SqlToken token = lexer.next();
  while (token.kind == SqlToken::Kind::comment) token = lexer.next();
  return token.kind == SqlToken::Kind::word ? ascii::lower(token.text) : std::string{};
}

bool changesRows(std::string_view verb) noexcept {
  return verb == "insert" || verb == "update" || verb == "delete" || verb == "replace";
}

bool offersBulk(MYSQL* handle) noexcept {
  unsigned long offered = 0;
  mariadb_get_infov(handle, MARIADB_CONNECTION_EXTENDED_SERVER_CAPABILITIES, &offered);
  return kCanBindRows && (offered & (MARIADB_CLIENT_STMT_BULK_OPERATIONS >> 32U)) != 0;
}

bool hasCode(const SqlError& error, unsigned code) noexcept {
  return error.vendorCode() == static_cast<int>(code);
}

}  // namespace

PreparedStatement::PreparedStatement(Channel& channel, std::string sql, bool reusable)
    : channel_{channel},
      sql_{std::move(sql)},
      reusable_{reusable},
      verb_{verbOf(sql_)},
      bulk_{changesRows(verb_) && offersBulk(channel.handle())},
      format_{Protocol::binary, channel.zeroDates()} {}

PreparedStatement::~PreparedStatement() {
  reply_.reset();
  release();
}

bool PreparedStatement::isPrepared() const noexcept {
  return handle_ != nullptr && generation_ == channel_.generation();
}

void PreparedStatement::release() noexcept {
  if (isPrepared()) channel_.release(handle_);
  handle_ = nullptr;
}

void PreparedStatement::finish() noexcept {
  reply_.reset();
  if (!reusable_) release();
}

void PreparedStatement::prepare(std::size_t parameters) {
  channel_.admit(sql_.size() + 1);
  const auto attempt = [this] {
    handle_ = channel_.newStatement();
    generation_ = channel_.generation();
    return mysql_stmt_prepare(handle_, sql_.c_str(), sql_.size()) == 0;
  };
  bool prepared = attempt();
  if (!prepared && mysql_stmt_errno(handle_) == kTooManyStatements) {
    // The limit is the whole server's, and our cache is part of what has reached it.
    channel_.releaseAll();
    prepared = attempt();
  }
  if (!prepared && parameters == 0 && mysql_stmt_errno(handle_) == kCannotBePrepared) {
    // The server has parsed it by now, so it is known to be one statement.
    asText_ = true;
    format_ = RowFormat{Protocol::text, channel_.zeroDates()};
    release();
    return;
  }
  try {
    if (!prepared) channel_.fail(handle_);
    if (const auto expected = mysql_stmt_param_count(handle_); expected != parameters) {
      throw UsageError{fmt::format("the server finds {} placeholders, and {} values were given",
                                   expected, parameters)};
    }
    format_.describe({mariadb_stmt_fetch_fields(handle_), mysql_stmt_field_count(handle_)});
  } catch (...) {
    release();
    throw;
  }
}

/// MySQL converts a parameter to the type of an earlier run: after a number, "abc" would be 0.
bool PreparedStatement::changesTypes(std::span<const Value> parameters) {
  types_.resize(parameters.size(), Type::null);
  bool changes = false;
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    if (parameters[index].isNull()) continue;
    const Type before = std::exchange(types_[index], parameters[index].type());
    changes = changes || (before != Type::null && before != types_[index]);
  }
  return changes;
}

bool PreparedStatement::tryStart(std::span<const Value> parameters, std::size_t rows,
                                 ResultWriter& out) {
  const std::size_t width = parameters.size() / rows;
  MYSQL_BIND* binds =
      rows > 1 ? bindings_.forRows(parameters, width) : bindings_.forRow(parameters);
  if (channel_.flavour() == Flavour::mysql && changesTypes(parameters)) release();
  channel_.admit(requestSize(parameters));
  if (!isPrepared() && !asText_) prepare(width);

  if (asText_) {
    channel_.sendText(sql_);
  } else {
    const unsigned arraySize = rows > 1 ? static_cast<unsigned>(rows) : 0;
    mysql_stmt_attr_set(handle_, STMT_ATTR_ARRAY_SIZE, &arraySize);
    if (width != mysql_stmt_param_count(handle_)) throw UsageError{"wrong number of values"};
    if (mysql_stmt_bind_param(handle_, binds) != 0) channel_.fail(handle_);
    channel_.sendPrepared(handle_);
  }
  return reply_.emplace(channel_, format_, sql_).nextSet(out);
}

bool PreparedStatement::start(std::span<const Value> parameters, std::size_t rows,
                              ResultWriter& out) {
  try {
    return tryStart(parameters, rows, out);
  } catch (const SqlError& error) {
    if (!hasCode(error, kMustPrepareAgain) && !hasCode(error, kUnknownStatement)) throw;
    release();
    // A plain statement has not begun to run. In a procedure, earlier ones may have.
    if (rows > 1 || (!changesRows(verb_) && verb_ != "select" && verb_ != "with")) throw;
  }
  return tryStart(parameters, rows, out);
}

void PreparedStatement::run(std::span<const Value> parameters, std::size_t rows,
                            ResultWriter& out) {
  if (!start(parameters, rows, out) || !reply_) return;
  reply_->readRows(out, SIZE_MAX);
  const std::size_t returned = reply_->readAll(out);
  // With RETURNING, the rows take the place of their count.
  if (changesRows(verb_)) out.addAffected(returned);
}

void PreparedStatement::execute(std::span<const Value> parameters, ResultWriter& out,
                                Waiter& waiter) {
  const Channel::Call call{channel_, waiter};
  const Finisher finisher{this};
  run(parameters, 1, out);
}

bool PreparedStatement::runInBulk(std::span<const Value> parameters, std::size_t rows,
                                  ResultWriter& out) {
  try {
    run(parameters, rows, out);
  } catch (const SqlError& error) {
    // INSERT ... SELECT, for one, is refused before it runs.
    if (rows == 1 || !hasCode(error, kCannotBePrepared)) throw;
    bulk_ = false;
    release();
    return false;
  }
  return true;
}

std::uint64_t PreparedStatement::executeBatch(std::span<const Value> parameters, std::size_t rows,
                                              Waiter& waiter) {
  const Channel::Call call{channel_, waiter};
  const Finisher finisher{this};
  const std::size_t width = rows == 0 ? 0 : parameters.size() / rows;
  const std::size_t bytes = std::min(kBulkBytes, channel_.packetLimit() / 2);
  std::uint64_t affected = 0;
  while (rows > 0) {
    // A cancel request that arrives between two rows stops neither.
    if (!waiter.keepGoing()) throw SqlError{"the batch was stopped", SqlErrorKind::interrupted};
    const std::size_t count =
        bulk_ && width > 0 ? Bindings::rowsAlike(parameters, width, bytes) : 1;
    ResultWriter out;
    if (!runInBulk(parameters.first(count * width), count, out)) continue;
    affected += out.affected();
    parameters = parameters.subspan(count * width);
    rows -= count;
  }
  // It has grown to the size of the batch.
  bindings_ = {};
  return affected;
}

void PreparedStatement::openStream(std::span<const Value> parameters, Waiter& waiter) {
  const Channel::Call call{channel_, waiter};
  Finisher finisher{this};
  ResultWriter counts;
  if (start(parameters, 1, counts)) std::ignore = finisher.release();
}

bool PreparedStatement::fetch(ResultWriter& out, Waiter& waiter) {
  if (!reply_) {
    out.beginResult(std::make_shared<const Columns>(std::vector<Column>{}));
    return false;
  }
  const Channel::Call call{channel_, waiter};
  Finisher finisher{this};
  if (!reply_->readRows(out, kFetchBytes)) {
    reply_->discardRest();
    return false;
  }
  std::ignore = finisher.release();
  return true;
}

void PreparedStatement::closeStream(Waiter& waiter) {
  if (!reply_) return;
  const Channel::Call call{channel_, waiter};
  const Finisher finisher{this};
  reply_->discardRest();
}

}  // namespace hads::detail::mariadb
