#include "drivers/mariadb/channel.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <system_error>
#include <utility>

#include "base/ascii.hpp"
#include "drivers/mariadb/error_packet.hpp"
#include "drivers/mariadb/internals.hpp"
#include "drivers/mariadb/reply.hpp"
#include "sqltext/scanner.hpp"

namespace hads::detail::mariadb {
namespace {

bool isCommit(const SqlEffects& effects) noexcept {
  return effects.statements == 1 && effects.control == TransactionControl::commit;
}

/// Whether a failed statement ended the transaction on purpose, with a commit or as DDL does. In
/// doubt it counts as rolled back, so that no later commit claims success.
bool endedByItsUser(const SqlEffects& effects, const ServerError& error, Flavour flavour) {
  if (isCommit(effects)) return true;
  const SqlErrorKind kind = kindOf(error, flavour);
  if (!effects.mayCommitImplicitly || effects.runsProcedure || failsImplicitCommit(error.code))
    return false;
  // DDL commits before it starts. In a script, another statement may be the one that failed.
  const bool conflict = kind == SqlErrorKind::deadlock || kind == SqlErrorKind::lockTimeout ||
                        kind == SqlErrorKind::serializationFailure;
  return effects.statements == 1 || !conflict;
}

/// False for an error that concerns the user's call, rather than the driver's question.
bool refusesQuestion(const SqlError& error) noexcept {
  using enum SqlErrorKind;
  const SqlErrorKind kind = error.kind();
  return kind != interrupted && kind != deadlock && kind != lockTimeout && kind != notReady;
}

}  // namespace

Channel::Call::Call(Channel& channel, Waiter& waiter) : scope_{&waiter, channel.tls_} {
  scope_.followAnswers(channel.answersBehind_);
  if (channel.broken_) throw ConnectionLost{"the connection is broken"};
  channel.waiter_ = &waiter;
  channel.sentWork_ = channel.answering_;
  channel.question_.reset();
  channel.staysInTransaction_ = false;
  if (!channel.released_.empty()) channel.closeReleased();
}

Channel::Channel(Handle handle, ZeroDates zeroDates)
    : handle_{std::move(handle)},
      socket_{fcntl(mysql_get_socket(handle_.get()), F_DUPFD_CLOEXEC, 0)},
      flavour_{mariadb_connection(handle_.get()) != 0 ? Flavour::mariadb : Flavour::mysql},
      zeroDates_{zeroDates},
      tls_{mysql_get_ssl_cipher(handle_.get()) != nullptr} {
  if (!socket_) {
    throw ConnectError{"cannot keep the socket: " + std::system_category().message(errno),
                       ConnectError::Reason::full};
  }
}

Channel::~Channel() {
  // In this order, closing a statement sends nothing.
  handle_.reset();
  for (MYSQL_STMT* statement : statements_) mysql_stmt_close(statement);
}

bool Channel::inTransaction() const noexcept {
  return internals::hasStatus(handle(), SERVER_STATUS_IN_TRANS);
}

TransactionState Channel::transactionState() const noexcept {
  if (rolledBack_) return TransactionState::failed;
  return inTransaction() ? TransactionState::open : TransactionState::idle;
}

void Channel::trackCount(Tracking tracking) {
  if (!internals::hasStatus(handle(), SERVER_SESSION_STATE_CHANGED)) return;
  if (const auto state = tracked(SESSION_TRACK_TRANSACTION_STATE)) {
    tracksTransactions_ = true;
    // The letter for a write to a table without transactions.
    storedForGood_ |= ascii::contains(*state, "w");
  }
  if (tracking == Tracking::off) return;
  const auto gtid =
      flavour_ == Flavour::mysql ? tracked(SESSION_TRACK_GTIDS) : trackedVariable("last_gtid");
  if (gtid) committed_ = *gtid;
  if (!tracked(SESSION_TRACK_STATE_CHANGE)) return;
  ++changes_;
  ++reports_;
  if (const auto zone = trackedVariable("time_zone")) setTimeZone(*zone);
}

/// In a transaction, the report may be about that. The count that ends it has the details.
void Channel::trackRows(Tracking tracking) noexcept {
  if (!internals::hasStatus(handle(), SERVER_SESSION_STATE_CHANGED)) return;
  if (tracking != Tracking::on || !autocommits()) return;
  ++changes_;
  ++reports_;
}

void Channel::setTimeZone(std::string_view name) {
  constexpr std::array<std::string_view, 4> kUtc{"+00:00", "-00:00", "utc", "etc/utc"};
  timeZone_ = std::ranges::find(kUtc, ascii::lower(name)) == kUtc.end() ? name : "";
}

/// The server warns of such a table at any rollback, even one with nothing to undo.
void Channel::askIfStoredForGood() {
  command("SAVEPOINT hads_check; ROLLBACK TO hads_check");
  storedForGood_ |= mysql_warning_count(handle()) > 0;
}

std::vector<ResultSet> Channel::command(std::string_view sql) {
  const bool sentBefore = sentWork_;
  sendText(sql);
  sentWork_ = sentBefore;
  awaitAnswer();
  return readSets(sql, Tracking::off);
}

std::vector<ResultSet> Channel::readSets(std::string_view sql, Tracking tracking) {
  RowFormat format{Protocol::text, zeroDates_};
  ResultWriter out;
  Reply{*this, format, sql, tracking}.readAll(out);
  return out.takeAll().sets;
}

void Channel::ask(Question question, bool alongside) {
  if (alongside && pipelines_) {
    question_ = std::move(question);
    return;
  }
  std::vector<ResultSet> answer;
  try {
    answer = command(question.sql);
  } catch (const SqlError& error) {
    if (!refusesQuestion(error)) throw;
    question.take(nullptr);
    return;
  }
  question.take(&answer);
}

void Channel::sendQuestion() {
  if (!question_) [[likely]]
    return;
  const std::string& sql = sentQuestion_.emplace(std::move(*question_)).sql;
  question_.reset();
  cork(true);
  if (mysql_send_query(handle(), sql.data(), sql.size()) != 0) failLink(mysql_error(handle()));
}

void Channel::readAhead() {
  cork(false);
  // Until all is read, any exception leaves the link out of step.
  broken_ = true;
  if (const auto question = std::exchange(sentQuestion_, std::nullopt)) readQuestion(*question);
  if (const auto mode = std::exchange(sentMode_, std::nullopt)) {
    do {
      // The statement has then run in the wrong mode. Closing the link undoes what it did.
      if (mysql_read_query_result(handle()) != 0) failLink(mysql_error(handle()));
      trackCount(Tracking::off);
    } while (mysql_more_results(handle()) != 0);
    mode_.switched(*mode);
  }
  broken_ = false;
}

void Channel::readQuestion(const Question& question) {
  const bool ignored = std::exchange(ignoresStatus_, true);
  try {
    const std::vector<ResultSet> answer = readSets(question.sql, Tracking::off);
    question.take(&answer);
  } catch (const SqlError& error) {
    // The statement behind it has missed a cancel, or lost its transaction.
    if (!refusesQuestion(error)) failLink(error.what());
    question.take(nullptr);
  }
  ignoresStatus_ = ignored;
}

void Channel::checkSize(std::size_t size) const {
  // The server would close the connection, which looks like a failure of the node.
  if (size >= packetLimit_) [[unlikely]] {
    throw SqlError{fmt::format("the statement takes {} bytes, and max_allowed_packet is {}", size,
                               packetLimit_),
                   SqlErrorKind::other, "54000", kPacketTooLarge};
  }
}

SessionMode::Settings Channel::wantedMode() const noexcept {
  const bool ours = mode_.mayHaveAutocommitOff();
  // If the user has turned autocommit off, it stays the user's. Turning it on would commit.
  const bool on = internals::hasStatus(handle(), SERVER_STATUS_AUTOCOMMIT);
  const bool refuses =
      mustRefuseWrites() && !(shared_ && staysInTransaction_ && inReadOnlyTransaction());
  return {refuses, pendingBegin_.empty() || refuses ? ours && inTransaction() : ours || on};
}

std::string Channel::takeAssignment() {
  std::string sql = variables_.takeChange();
  if (!sql.empty() && (shared_ || variables_.hasPiledUp())) noteChange();
  return sql;
}

void Channel::runSetUp(const std::string& sql, bool assigns) {
  try {
    command(sql);
  } catch (const SqlError&) {
    // Nobody knows whose variables the session has now.
    if (assigns) markBroken();
    throw;
  }
}

void Channel::readAssignment() {
  assignsAhead_.pop_front();
  // The statement behind it has then run with another call's variables.
  if (mysql_read_query_result(handle()) != 0) failLink(mysql_error(handle()));
  trackCount(Tracking::off);
}

void Channel::applyChanges() {
  if (!hasChanges()) [[likely]]
    return;
  const SessionMode::Settings wanted = wantedMode();
  if (shared_ && wanted.refusesWrites) noteChange();
  const std::string assignment = takeAssignment();
  runSetUp(mode_.startSwitch(wanted) + assignment + pendingBegin_, !assignment.empty());
  mode_.switched(wanted);
  pendingBegin_.clear();
}

void Channel::sendText(std::string_view sql) {
  noteLocksMayGo();
  sendQuestion();
  committed_.clear();
  // The library takes a length of zero to mean a C string.
  if (mysql_send_query(handle(), sql.empty() ? "" : sql.data(), sql.size()) != 0)
    failLink(mysql_error(handle()));
  noteSent();
}

void Channel::sendPrepared(MYSQL_STMT* statement) {
  if (!sentMode_ && hasChanges()) applyUnguardedChanges();
  sendQuestion();
  if (!sentMode_ && changesMode()) {
    sentMode_ = wantedMode();
    cork(true);
    sendText(mode_.startSwitch(*sentMode_) + std::exchange(pendingBegin_, {}));
  }
  if (variables_.isDue()) [[unlikely]] {
    std::string assignment = takeAssignment();
    assignment.pop_back();
    cork(true);
    sendText(assignment);
    assignsAhead_.push_back(sent_ + 1);
  }
  execute(statement);
  ++sent_;
}

void Channel::cork(bool on) noexcept {
  if (std::exchange(corked_, on) == on) return;
  const int value = on ? 1 : 0;
  setsockopt(socket(), IPPROTO_TCP, TCP_CORK, &value, sizeof value);
}

void Channel::execute(MYSQL_STMT* statement) {
  committed_.clear();
  constexpr my_bool kSkipResponse = 1;
  constexpr my_bool kReadResponse = 0;
  mysql_optionsv(handle(), MARIADB_OPT_SKIP_READ_RESPONSE, &kSkipResponse);
  const int failed = mysql_stmt_execute(statement);
  mysql_optionsv(handle(), MARIADB_OPT_SKIP_READ_RESPONSE, &kReadResponse);
  if (failed != 0) failLink(mysql_stmt_error(statement));
  noteSent();
}

void Channel::noteSent() noexcept {
  sentWork_ = true;
  if (inSyncGroup_) sentAt_ = Clock::now();
}

/// A member that is out of its replication group refuses a commit at once. It gives the same error
/// for a commit that it had sent when it lost touch, which the others may have accepted. That one
/// comes late, since a member takes five seconds to give its group up.
bool Channel::mayHaveReachedGroup(const ServerError& error) const noexcept {
  return inSyncGroup_ && flavour_ == Flavour::mysql &&
         kindOf(error, flavour_) == SqlErrorKind::notReady &&
         Clock::now() - sentAt_ > std::chrono::seconds{2};
}

void Channel::failLink(const std::string& cause) {
  broken_ = true;
  throw ConnectionLost{cause};
}

/// Any error that the server did not send leaves the link closed or out of step.
ServerError Channel::takeError(const char* libraryMessage, unsigned libraryCode) {
  std::optional<ServerError> error = takeServerError(handle());
  if (!error) failLink(fmt::format("{} (error {})", libraryMessage, libraryCode));
  internals::endAnswer(handle());
  answering_ = false;
  noteLocksMayGo();
  answers_.warned = true;
  return std::move(*error);
}

void Channel::raise(const ServerError& error) const {
  throw SqlError{error.message,
                 kindOf(error, flavour_),
                 error.state,
                 static_cast<int>(error.code),
                 {},
                 detailsOf(error, flavour_)};
}

void Channel::fail(std::string_view sql) {
  const ServerError error = takeError(mysql_error(handle()), mysql_errno(handle()));
  // Galera refuses a statement before it runs, and would refuse the one that asks for the status.
  if (mayBeGalera() && kindOf(error, flavour_) == SqlErrorKind::notReady) raise(error);
  if (ignoresStatus_ && !mayEndLink(error.code, flavour_)) raise(error);
  if (ignoresStatus_) failLink(fmt::format("{} (error {})", error.message, error.code));
  const bool reachedGroup = mayHaveReachedGroup(error);
  const SqlEffects effects = scanSql(sql, SqlDialect::mysql, backslashEscapes()).effects;
  const bool wasOpen = inTransaction();
  const bool wasReadOnly = inReadOnlyTransaction();
  if (!autocommits() || effects.runsProcedure || mayEndLink(error.code, flavour_))
    refreshStatus(error);
  if (inTransaction()) raise(error);

  if (wasOpen) rolledBack_ = !endedByItsUser(effects, error, flavour_);
  const bool inDoubt = wasOpen && isCommit(effects) ? !refusesCommit(error, flavour_)
                                                    : interruptsCommit(error, flavour_);
  if (!(inDoubt || reachedGroup) || wasReadOnly) raise(error);
  throw OutcomeUnknown{
      fmt::format("{} (error {}); it may have been committed", error.message, error.code)};
}

void Channel::fail(MYSQL_STMT* statement) {
  const ServerError error = takeError(mysql_stmt_error(statement), mysql_stmt_errno(statement));
  // Even preparing takes locks, and can be chosen to end a deadlock.
  const bool wasOpen = inTransaction();
  if (kindOf(error, flavour_) == SqlErrorKind::deadlock || mayEndLink(error.code, flavour_))
    refreshStatus(error);
  if (wasOpen && !inTransaction()) rolledBack_ = true;
  raise(error);
}

void Channel::failAsReadOnly() {
  serverReadOnly_ = true;
  raise({1290, "HY000", "the server is running with the --read-only option"});
}

/// An error carries no status, though it may have ended a transaction or, in a procedure, begun
/// one. An answer also shows that a number such as "connection killed" came from a SIGNAL.
void Channel::refreshStatus(const ServerError& error) {
  if (answersBehind_ > 0) failLink(fmt::format("{} (error {})", error.message, error.code));
  const bool mayHaveWritten = inTransaction() && !inReadOnlyTransaction();
  // A late KILL QUERY may hit the first attempt.
  if (tryToRefreshStatus(mayHaveWritten) ||
      (takeServerError(handle()) && tryToRefreshStatus(mayHaveWritten))) {
    trackCount(Tracking::on);
    return;
  }
  if (!mayEndLink(error.code, flavour_)) failLink(mysql_error(handle()));
  failLink(fmt::format("{} (error {})", error.message, error.code));
}

/// If the error has rolled the transaction back, only a warning tells of what is left.
bool Channel::tryToRefreshStatus(bool readsWarnings) {
  constexpr std::string_view kIncompleteRollback = "1196";
  if (!readsWarnings) return mysql_query(handle(), "DO 0") == 0;
  if (mysql_query(handle(), "SHOW WARNINGS; DO 0") != 0) return false;
  const std::unique_ptr<MYSQL_RES, decltype(&mysql_free_result)> warnings{
      mysql_store_result(handle()), mysql_free_result};
  if (!warnings || mysql_num_fields(warnings.get()) < 2) return false;
  while (auto* const row = mysql_fetch_row(warnings.get()))
    storedForGood_ |= row[1] != nullptr && row[1] == kIncompleteRollback;
  return mysql_next_result(handle()) == 0;
}

void Channel::consultWaiter() {
  if (!waiter_->wait(socket(), POLLIN | POLLOUT)) failLink("the rest of the rows was not read");
}

void Channel::begin(std::string_view sql) {
  SessionMode::Settings wanted = wantedMode();
  wanted.refusesWrites = wanted.refusesWrites && !shared_;
  const std::string assignment = takeAssignment();
  runSetUp(mode_.startSwitch(wanted) + assignment + std::string{sql}, !assignment.empty());
  mode_.switched(wanted);
}

void Channel::commit(bool checksReadOnly) {
  constexpr std::string_view kCommit = "COMMIT";
  constexpr int kOutOfRange = 1690;
  if (std::exchange(rolledBack_, false)) {
    throw SqlError{"an earlier error has rolled the transaction back",
                   SqlErrorKind::transactionAborted, "40000"};
  }
  if (checksReadOnly && !inReadOnlyTransaction()) {
    // The sum overflows on a read-only server, and an error ends the text.
    sendText(fmt::format("SELECT ~0 + {} LIMIT 1; {}", kServerIsReadOnly, kCommit));
    try {
      readSets(kCommit, Tracking::on);
    } catch (const SqlError& error) {
      if (error.vendorCode() != kOutOfRange) throw;
      rollback();
      failAsReadOnly();
    }
  } else {
    sendText(kCommit);
    if (mysql_read_query_result(handle()) != 0) fail(kCommit);
    trackCount(Tracking::on);
  }
}

void Channel::rollback() {
  command("ROLLBACK");
  trackCount(Tracking::on);
  rolledBack_ = false;
}

std::optional<std::string_view> Channel::tracked(enum_session_state_type tracker) const {
  const char* data = nullptr;
  std::size_t size = 0;
  if (mysql_session_track_get_first(handle(), tracker, &data, &size) != 0) return std::nullopt;
  return std::string_view{data, size};
}

/// The server reports each variable as its name and then its value.
std::optional<std::string_view> Channel::trackedVariable(std::string_view name) const {
  constexpr auto kTracker = SESSION_TRACK_SYSTEM_VARIABLES;
  const char* data = nullptr;
  std::size_t size = 0;
  bool wanted = false;
  for (int end = mysql_session_track_get_first(handle(), kTracker, &data, &size); end == 0;
       end = mysql_session_track_get_next(handle(), kTracker, &data, &size)) {
    if (wanted) return std::string_view{data, size};
    wanted = std::string_view{data, size} == name;
  }
  return std::nullopt;
}

MYSQL_STMT* Channel::newStatement() {
  // So that `release` cannot fail.
  released_.reserve(statements_.size() + 1);
  std::unique_ptr<MYSQL_STMT, decltype(&mysql_stmt_close)> statement{mysql_stmt_init(handle()),
                                                                     mysql_stmt_close};
  if (!statement) throw std::bad_alloc{};
  statements_.insert(statement.get());
  return statement.release();
}

void Channel::release(MYSQL_STMT* statement) noexcept {
  released_.push_back(statement);
  closeReleased();
}

void Channel::releaseAll() noexcept {
  ++generation_;
  released_.assign(statements_.begin(), statements_.end());
  closeReleased();
}

/// This needs no waiter, because the server does not answer the closing of a statement.
void Channel::closeReleased() noexcept {
  const IoScope scope{nullptr, tls_};
  while (!released_.empty() && !broken_ && !answering_) {
    statements_.erase(released_.back());
    mysql_stmt_close(released_.back());
    released_.pop_back();
    broken_ = internals::linkIsClosed(handle());
  }
}

void Channel::resetSession() {
  if (mysql_reset_connection(handle()) != 0) fail(std::string_view{});
  // The library has detached the handles, so closing them sends nothing.
  releaseAll();
  rolledBack_ = false;
  mode_.switched({});
  variables_.noteReset();
}

}  // namespace hads::detail::mariadb
