#include "drivers/mariadb/channel.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <new>
#include <system_error>
#include <utility>

#include "drivers/mariadb/error_packet.hpp"
#include "drivers/mariadb/reply.hpp"
#include "sqltext/scanner.hpp"

namespace hads::detail::mariadb {
namespace {

SqlEffects effectsOf(std::string_view sql, const MYSQL* handle) {
  const bool escapes = (handle->server_status & SERVER_STATUS_NO_BACKSLASH_ESCAPES) == 0;
  return scanSql(sql, SqlDialect::mysql, escapes).effects;
}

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

}  // namespace

Channel::Call::Call(Channel& channel, Waiter& waiter) : scope_{&waiter, channel.tls_} {
  if (channel.broken_) throw ConnectionLost{"the connection is broken"};
  channel.waiter_ = &waiter;
  channel.sentWork_ = channel.answering_;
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
  return (handle_->server_status & SERVER_STATUS_IN_TRANS) != 0;
}

TransactionState Channel::transactionState() const noexcept {
  if (rolledBack_) return TransactionState::failed;
  return inTransaction() ? TransactionState::open : TransactionState::idle;
}

void Channel::trackCount() noexcept {
  if ((handle_->server_status & SERVER_SESSION_STATE_CHANGED) == 0) return;
  const char* data = nullptr;
  std::size_t size = 0;
  if (mysql_session_track_get_first(handle(), SESSION_TRACK_STATE_CHANGE, &data, &size) == 0)
    sessionChanged_ = true;
}

void Channel::trackRows(Tracking tracking) noexcept {
  if ((handle_->server_status & SERVER_SESSION_STATE_CHANGED) == 0) return;
  if (tracking == Tracking::on || (tracking == Tracking::returningWrite && inTransaction()))
    sessionChanged_ = true;
}

std::vector<ResultSet> Channel::command(std::string_view sql) {
  const bool sentBefore = sentWork_;
  sendText(sql);
  sentWork_ = sentBefore;
  RowFormat format{Protocol::text, zeroDates_};
  ResultWriter out;
  Reply{*this, format, sql, Tracking::off}.readAll(out);
  return out.takeAll().sets;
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
  const bool on = (handle_->server_status & SERVER_STATUS_AUTOCOMMIT) != 0;
  return {wantsRefusal_, pendingBegin_.empty() ? ours && inTransaction() : ours || on};
}

void Channel::applyChanges() {
  if (!hasChanges()) [[likely]]
    return;
  const SessionMode::Settings wanted = wantedMode();
  command(mode_.startSwitch(wanted) + pendingBegin_);
  mode_.switched(wanted);
  pendingBegin_.clear();
}

void Channel::sendText(std::string_view sql) {
  committed_.clear();
  // The library takes a length of zero to mean a C string.
  if (mysql_send_query(handle(), sql.empty() ? "" : sql.data(), sql.size()) != 0)
    failLink(mysql_error(handle()));
  noteSent();
}

void Channel::sendPrepared(MYSQL_STMT* statement) {
  if (!hasChanges() || !pipelines_ || !mode_.guardsAgainstCommit()) [[likely]] {
    applyChanges();
    execute(statement);
    return;
  }
  const SessionMode::Settings wanted = wantedMode();
  cork(true);
  sendText(mode_.startSwitch(wanted) + pendingBegin_);
  execute(statement);
  cork(false);
  do {
    // The statement has then run in the wrong mode. Closing the link undoes what it did.
    if (mysql_read_query_result(handle()) != 0) failLink(mysql_error(handle()));
  } while (mysql_more_results(handle()) != 0);
  mode_.switched(wanted);
  pendingBegin_.clear();
}

void Channel::cork(bool on) const noexcept {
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
  handle_->status = MYSQL_STATUS_READY;
  handle_->server_status &= ~unsigned{SERVER_MORE_RESULTS_EXIST};
  answering_ = false;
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
  const bool reachedGroup = mayHaveReachedGroup(error);
  const SqlEffects effects = effectsOf(sql, handle());
  const bool wasOpen = inTransaction();
  const bool wasReadOnly = (handle_->server_status & SERVER_STATUS_IN_TRANS_READONLY) != 0;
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

/// An error carries no status, though it may have ended a transaction or, in a procedure, begun
/// one. An answer also shows that a number such as "connection killed" came from a SIGNAL.
void Channel::refreshStatus(const ServerError& error) {
  if (answersBehind_ > 0) failLink(fmt::format("{} (error {})", error.message, error.code));
  // A late KILL QUERY may hit the first attempt.
  const auto ask = [this] { return mysql_query(handle(), "DO 0") == 0; };
  if (ask() || (takeServerError(handle()) && ask())) {
    trackCount();
    return;
  }
  if (!mayEndLink(error.code, flavour_)) failLink(mysql_error(handle()));
  failLink(fmt::format("{} (error {})", error.message, error.code));
}

void Channel::consultWaiter() {
  if (!waiter_->wait(socket(), POLLIN | POLLOUT)) failLink("the rest of the rows was not read");
}

void Channel::begin(std::string_view sql) {
  const SessionMode::Settings wanted = wantedMode();
  if (mode_.is(wanted)) {
    command(sql);
    return;
  }
  command(mode_.startSwitch(wanted).append(sql));
  mode_.switched(wanted);
}

void Channel::commit() {
  constexpr std::string_view kCommit = "COMMIT";
  if (std::exchange(rolledBack_, false)) {
    throw SqlError{"an earlier error has rolled the transaction back",
                   SqlErrorKind::transactionAborted, "40000"};
  }
  sendText(kCommit);
  if (mysql_read_query_result(handle()) != 0) fail(kCommit);
  committed_ = trackedGtid();
  trackCount();
}

void Channel::rollback() {
  command("ROLLBACK");
  rolledBack_ = false;
}

/// MySQL has a tracker for it. MariaDB reports variables, each as its name and then its value.
std::string Channel::trackedGtid() const {
  const auto tracker =
      flavour_ == Flavour::mysql ? SESSION_TRACK_GTIDS : SESSION_TRACK_SYSTEM_VARIABLES;
  const char* data = nullptr;
  std::size_t size = 0;
  bool wanted = flavour_ == Flavour::mysql;
  for (int end = mysql_session_track_get_first(handle(), tracker, &data, &size); end == 0;
       end = mysql_session_track_get_next(handle(), tracker, &data, &size)) {
    if (wanted) return {data, size};
    wanted = std::string_view{data, size} == "last_gtid";
  }
  return {};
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
    broken_ = handle_->net.pvio == nullptr;
  }
}

void Channel::resetSession() {
  if (mysql_reset_connection(handle()) != 0) fail(std::string_view{});
  // The library has detached the handles, so closing them sends nothing.
  releaseAll();
  rolledBack_ = false;
  mode_.switched({});
  sessionChanged_ = false;
}

}  // namespace hads::detail::mariadb
