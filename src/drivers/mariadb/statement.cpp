#include "drivers/mariadb/statement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/ascii.hpp"
#include "endpoint/row_error.hpp"
#include "sqltext/lexer.hpp"

namespace hads::detail::mariadb {
namespace {

constexpr std::size_t kFetchBytes = std::size_t{64} << 10U;
constexpr Duration kParameterTypesLast = std::chrono::seconds{3};

std::string verbOf(std::string_view sql) {
  SqlLexer lexer{sql, SqlDialect::mysql, true};
  SqlToken token = lexer.next();
  while (token.kind == SqlToken::Kind::comment) token = lexer.next();
  return token.kind == SqlToken::Kind::word ? ascii::lower(token.text) : std::string{};
}

bool changesRows(std::string_view verb) noexcept {
  return verb == "insert" || verb == "update" || verb == "delete" || verb == "replace";
}

/// With another SQLSTATE, these numbers come from a SIGNAL.
bool mustPrepareAgain(const SqlError& error) noexcept {
  const auto code = static_cast<unsigned>(error.vendorCode());
  return (code == kMustPrepareAgain || code == kUnknownStatement) && error.sqlState() == "HY000";
}

/// False for an error that the server's state or a time limit caused, whichever row was in turn.
bool mayConcernOneRow(const SqlError& error) noexcept {
  using enum SqlErrorKind;
  const SqlErrorKind kind = error.kind();
  return kind != interrupted && kind != lockTimeout && kind != serverFault && kind != readOnly;
}

}  // namespace

PreparedStatement::PreparedStatement(Channel& channel, HiddenWatch& watch, std::string sql,
                                     bool reusable)
    : channel_{channel},
      watch_{watch},
      sql_{std::move(sql)},
      profile_{sql_, channel.backslashEscapes()},
      reusable_{reusable},
      verb_{verbOf(sql_)},
      changesRows_{changesRows(verb_)},
      // MySQL cannot prepare these, and its refusal would take the place of the warnings.
      asText_{channel.flavour() == Flavour::mysql && profile_.mentions.recalls.warnings &&
              profile_.text.statements == 1 && !profile_.text.statementsInDoubt &&
              sql_.find('?') == std::string::npos},
      format_{asText_ ? Protocol::text : Protocol::binary, channel.zeroDates()} {}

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
  bindings_.shrink();
  if (!reusable_) release();
}

void PreparedStatement::prepare(std::size_t parameters) {
  channel_.checkSize(sql_.size() + 1);
  // MySQL's writes are often prepared again. A BEGIN that waits can then still go with the run.
  const bool renews = channel_.flavour() == Flavour::mysql && changesRows_ && ranIn_ != 0;
  if (!renews || !channel_.beginIsPending() || !channel_.preparesWrites() ||
      (channel_.variables().isDue() && ascii::contains(sql_, "@"))) {
    channel_.applyChanges();
  }
  const auto attempt = [this] {
    handle_ = channel_.newStatement();
    generation_ = channel_.generation();
    preparedAt_ = coarseNow();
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
    format_.describe({mariadb_stmt_fetch_fields(handle_), mysql_stmt_field_count(handle_)}, sql_,
                     channel_.flavour());
  } catch (...) {
    release();
    throw;
  }
}

/// MySQL converts a parameter to the type of an earlier run: after a number, "abc" would be 0. It
/// also keeps the type that it took from a column, even when that column has been altered.
bool PreparedStatement::outgrowsTypes(std::span<const Value> parameters) {
  types_.resize(parameters.size(), Type::null);
  bool changes = false;
  bool converts = false;
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    if (parameters[index].isNull()) continue;
    const Type before = std::exchange(types_[index], parameters[index].type());
    changes = changes || (before != Type::null && before != types_[index]);
    converts = converts || types_[index] != Type::integer;
  }
  // The same goes for a user variable.
  const std::size_t variables = channel_.variables().types();
  if (std::exchange(variableTypes_, variables) != variables && ascii::contains(sql_, "@"))
    return true;
  if (changes || hasFixedTypes_) return changes;
  if (!changesRows_) return converts && coarseNow() - preparedAt_ > kParameterTypesLast;
  // No table can be altered while the transaction of the last run lasts.
  if (parameters.empty() || (channel_.inTransaction() && ranIn_ == channel_.lockEpoch()))
    return false;
  return converts || coarseNow() - preparedAt_ > kParameterTypesLast;
}

void PreparedStatement::checkCount(std::size_t given) const {
  const std::size_t expected = asText_ ? 0 : mysql_stmt_param_count(handle_);
  if (given == expected) [[likely]]
    return;
  throw UsageError{fmt::format("the number of ? placeholders is {}, and that of arguments is {}",
                               expected, given)};
}

bool PreparedStatement::tryStart(std::span<const Value> parameters, std::size_t rows,
                                 ResultWriter& out) {
  const std::size_t width = parameters.size() / rows;
  MYSQL_BIND* binds =
      rows > 1 ? bindings_.forRows(parameters, width) : bindings_.forRow(parameters);
  if (channel_.flavour() == Flavour::mysql && outgrowsTypes(parameters)) release();
  const std::size_t bytes = requestSize(parameters);
  channel_.checkSize(bytes);
  watch_.before(profile_, parameters, bytes + (asText_ ? sql_.size() : 0));
  channel_.setStaysInTransaction(isPlain());
  if (!isPrepared() && !asText_) prepare(width);
  checkCount(width);

  if (asText_ || !isPlain()) {
    channel_.applyChanges();
    channel_.noteLocksMayGo();
  }
  if (asText_) {
    channel_.sendText(sql_);
  } else {
    bind(binds, rows);
    channel_.sendPrepared(handle_);
  }
  watch_.starts(profile_);
  return awaitReply(out);
}

bool PreparedStatement::isPlain() const noexcept {
  return changesRows_ || verb_ == "select" || verb_ == "with";
}

void PreparedStatement::bind(MYSQL_BIND* binds, std::size_t rows) {
  const unsigned arraySize = rows > 1 ? static_cast<unsigned>(rows) : 0;
  mysql_stmt_attr_set(handle_, STMT_ATTR_ARRAY_SIZE, &arraySize);
  if (mysql_stmt_bind_param(handle_, binds) != 0) channel_.fail(handle_);
}

template <class Step>
bool PreparedStatement::watching(Step step) {
  try {
    return step();
  } catch (const Error&) {
    if (!channel_.broken()) watch_.ended(profile_, false);
    throw;
  }
}

bool PreparedStatement::awaitReply(ResultWriter& out) {
  channel_.awaitAnswer();
  const Tracking tracking = changesRows_ ? Tracking::returningWrite : Tracking::on;
  if (watching([&] { return reply_.emplace(channel_, format_, sql_, tracking).nextSet(out); }))
    return true;
  ranIn_ = channel_.lockEpoch();
  watch_.ended(profile_, true);
  return false;
}

bool PreparedStatement::getReady(std::span<const Value> parameters) {
  if (!isPrepared()) return false;
  try {
    watch_.before(profile_, parameters, 0);
  } catch (const ConversionError&) {
    // `execute` reports it, in its turn.
    return false;
  }
  return profile_.recalls() == Recall{};
}

bool PreparedStatement::trySendAhead(std::span<const Value> parameters) {
  if (channel_.flavour() == Flavour::mysql && outgrowsTypes(parameters)) release();
  if (!isPrepared()) return false;
  MYSQL_BIND* binds = nullptr;
  try {
    checkCount(parameters.size());
    channel_.checkSize(requestSize(parameters));
    binds = bindings_.forRow(parameters);
  } catch (const Error&) {
    // `execute` reports it, in its turn.
    return false;
  }
  bind(binds, 1);
  channel_.sendPrepared(handle_);
  watch_.starts(profile_);
  return true;
}

bool PreparedStatement::readAnswer(ResultWriter& out) {
  const Finisher finisher{this};
  try {
    if (awaitReply(out)) readRest(out);
  } catch (const SqlError& error) {
    if (!mustPrepareAgain(error)) throw;
    release();
    return false;
  }
  return true;
}

bool PreparedStatement::start(std::span<const Value> parameters, std::size_t rows,
                              ResultWriter& out) {
  try {
    return tryStart(parameters, rows, out);
  } catch (const SqlError& error) {
    if (!mustPrepareAgain(error)) throw;
    release();
    // Only a plain statement can be repeated: a procedure may have run in part.
    if (rows > 1 || !isPlain()) throw;
  }
  return tryStart(parameters, rows, out);
}

void PreparedStatement::run(std::span<const Value> parameters, std::size_t rows,
                            ResultWriter& out) {
  if (start(parameters, rows, out)) readRest(out);
}

void PreparedStatement::readRest(ResultWriter& out) {
  if (!reply_) return;
  watching([&] {
    reply_->readRows(out, SIZE_MAX);
    const std::size_t returned = reply_->readAll(out);
    // With RETURNING, the server sends the affected rows and no count.
    if (changesRows_) out.addAffected(returned);
    return true;
  });
  watch_.ended(profile_, false);
}

void PreparedStatement::execute(std::span<const Value> parameters, ResultWriter& out,
                                Waiter& waiter) {
  const Channel::Call call{channel_, waiter};
  const Finisher finisher{this};
  if (channel_.shared() && channel_.refusesWrites() && channel_.autocommits() && isPlain() &&
      !profile_.mentions.readsDiagnostics) {
    runInReadOnlyTransaction(parameters, out);
  } else {
    run(parameters, 1, out);
  }
}

void PreparedStatement::runInReadOnlyTransaction(std::span<const Value> parameters,
                                                 ResultWriter& out) {
  // Not all can be asked once the transaction is open.
  watch_.before(profile_, parameters, 0);
  channel_.begin("START TRANSACTION READ ONLY");
  try {
    run(parameters, 1, out);
  } catch (const Error&) {
    if (!channel_.broken()) channel_.rollback();
    throw;
  }
  channel_.commit(false);
}

void PreparedStatement::planBatch(std::size_t rows, std::size_t width) {
  // No table can be altered, and no setting changes, while the epoch lasts.
  if (channel_.inTransaction() && plannedIn_ == channel_.lockEpoch()) return;
  plan_ = {};
  plannedIn_ = 0;
  if (width == 0 || rows < BatchPlan::fewestRows(channel_.flavour())) return;
  if (channel_.flavour() == Flavour::mysql) {
    watch_.before(profile_, {}, 0);
  } else {
    watch_.expect(profile_);
  }
  plan_ = BatchPlan{channel_, sql_, profile_.hidden};
}

void PreparedStatement::runPart(std::span<const Value> parameters, std::size_t rows,
                                ResultWriter& out) {
  const MultiRowInsert* const insert = plan_.multiRow();
  if (rows == 1 || insert == nullptr) {
    run(parameters, rows, out);
    return;
  }
  // It is closed at once, since it takes much of the server's memory.
  PreparedStatement{channel_, watch_, insert->sqlFor(rows), false}.run(parameters, 1, out);
}

bool PreparedStatement::tryRows(std::span<const Value> parameters, std::size_t rows,
                                ResultWriter& out) {
  try {
    runPart(parameters, rows, out);
  } catch (const SqlError& error) {
    const bool undone = channel_.transactionState() == TransactionState::open;
    if (rows == 1 || !undone || !mayConcernOneRow(error)) throw;
    return false;
  } catch (const ConversionError&) {
    // Nothing has been sent.
    if (rows == 1) throw;
    return false;
  }
  return true;
}

std::uint64_t PreparedStatement::executeBatch(std::span<const Value> parameters, std::size_t rows,
                                              Waiter& waiter) {
  const Channel::Call call{channel_, waiter};
  const Finisher finisher{this};
  const std::size_t width = rows == 0 ? 0 : parameters.size() / rows;
  planBatch(rows, width);
  std::size_t most = rows;
  const std::size_t allRows = rows;
  std::uint64_t affected = 0;
  while (rows > 0) {
    // A cancel request that arrives between two rows stops neither.
    if (!waiter.keepGoing()) throw SqlError{"the batch was stopped", SqlErrorKind::interrupted};
    const std::size_t count = plan_.nextPart(parameters, rows, most);
    ResultWriter out;
    try {
      if (!tryRows(parameters.first(count * width), count, out)) {
        // A loop would keep the rows before the bad one, so halve the part until that one is alone.
        most = count / 2;
        continue;
      }
    } catch (const SqlError& error) {
      if (count == 1) throw atRow(error, allRows - rows);
      throw;
    }
    affected += out.affected();
    parameters = parameters.subspan(count * width);
    rows -= count;
  }
  if (plan_.hasLooked()) plannedIn_ = channel_.lockEpoch();
  return affected;
}

void PreparedStatement::openStream(std::span<const Value> parameters, Waiter& waiter) {
  const Channel::Call call{channel_, waiter};
  Finisher finisher{this};
  ResultWriter counts;
  if (!start(parameters, 1, counts)) return;
  watch_.streams(profile_);
  std::ignore = finisher.release();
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
