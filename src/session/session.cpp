#include "session/session.hpp"

#include <algorithm>
#include <utility>

#include "runtime/deadline_waiter.hpp"
#include "session/error_chain.hpp"

namespace hads::detail {
namespace {

ConnectionLost reclaimedFrom(const std::string& node) {
  return ConnectionLost{
      "the connection was held for longer than reclaimAfter: the pool took it back and rolled its "
      "work back",
      node};
}

}  // namespace

Session::Session(std::shared_ptr<SessionHost> host, std::unique_ptr<DriverConnection> link,
                 Waiter& waiter)
    : host_{std::move(host)},
      revocable_{host_->settings.reclaimAfter > Duration{}},
      link_{*host_, std::move(link)},
      keeper_{link_.driver().sessionKeeping()},
      transactions_{*host_, link_},
      statements_{*host_, link_, transactions_, keeper_} {
  const PoolConfig& settings = host_->settings;
  link_.limits().timeout = settings.queryTimeout;
  link_.driver().configure({.readOnly = settings.readOnly,
                            .isolation = settings.isolation,
                            .catalog = settings.catalog,
                            .schema = settings.schema,
                            .keepsState = settings.statementCacheSize > 0},
                           waiter);
  runInitSql(waiter);
}

Session::~Session() {
  clearRef();
  // A query that has no row to send does not notice that its socket has closed.
  if (statements_.hasUnreadRows()) {
    link_.giveUp(std::make_exception_ptr(ConnectionLost{"the connection was closed"}), true);
  }
}

void Session::runInitSql(Waiter& waiter) {
  DriverConnection& driver = link_.driver();
  for (const std::string& sql : host_->settings.initSql) {
    ResultWriter ignored;
    driver.refuseWrites(false, waiter);
    if (keeper_ != nullptr) {
      SqlEffects effects = scanSql(sql, host_->dialect, driver.backslashEscapes()).effects;
      effects.sessionChange = SessionChange::certain;
      keeper_->willRun(sql, effects);
    }
    driver.executeScript(sql, ignored, waiter);
  }
  if (driver.transactionState() != TransactionState::idle) {
    throw ConfigError{"initSql leaves a transaction open", host_->nodeName};
  }
  if (keeper_ != nullptr) keeper_->keepState(host_->settings.initSql, waiter);
  driver.initSqlRan(host_->settings.initSql);
  forgetResults();
}

void Session::forgetResults() noexcept {
  if (host_->settings.resetOnReturn != ResetOnReturn::never) link_.driver().forgetResults();
}

void Session::reset(Waiter& waiter) {
  const bool surely =
      statements_.surelyChanged() || host_->settings.resetOnReturn == ResetOnReturn::always;
  if (keeper_ != nullptr && keeper_->restore(surely, waiter)) {
    statements_.noteReset();
  } else if (link_.driver().reset(waiter)) {
    statements_.noteReset();
    runInitSql(waiter);
  } else {
    cannotReset_ = !statements_.doWithoutReset();
  }
}

void Session::enter() {
  fork_.check();
  // Relaxed: unless it can be revoked, only the borrower's thread looks at it.
  Activity seen = activity_.load(std::memory_order_relaxed);
  if (seen == Activity::resting) [[likely]] {
    if (!revocable_) activity_.store(Activity::inUse, std::memory_order_relaxed);
    if (!revocable_ || activity_.compare_exchange_strong(seen, Activity::inUse)) return;
  }
  if (seen == Activity::revoked) throw reclaimedFrom(host_->nodeName);
  throw UsageError{"the connection is in the middle of another call"};
}

Transactions::Id Session::Guard::begin(const TransactionOptions& options) const {
  statements().requireNoStream();
  link().startClock();
  return transactions().begin(options);
}

void Session::Guard::rollback(std::optional<Transactions::Id> level, Pace pace) const {
  if (level ? !transactions().isOpen(*level) : !transactions().active()) return;
  try {
    statements().cancelStream();
  } catch (...) {
    transactions().abandon(level);
    throw;
  }
  transactions().rollback(level, pace);
}

bool Session::revoke() noexcept {
  Activity seen = Activity::resting;
  if (!activity_.compare_exchange_strong(seen, Activity::revoked)) return false;
  link_.giveUp(std::make_exception_ptr(reclaimedFrom(host_->nodeName)),
               statements_.hasUnreadRows());
  statements_.dropStatements();
  link_.close();
  return true;
}

const std::shared_ptr<SessionRef>& Session::ref() {
  if (!sessionRef_) {
    sessionRef_ = std::make_shared<SessionRef>();
    sessionRef_->session = this;
  }
  return sessionRef_;
}

void Session::clearRef() noexcept {
  if (sessionRef_) std::exchange(sessionRef_, nullptr)->session = nullptr;
}

void checkCallSettings(std::span<const CallSetting> settings) {
  for (const CallSetting& setting : settings) {
    if (setting.name().empty() || setting.name().find('\0') != std::string_view::npos)
      throw UsageError{"the name of a setting is empty, or has a NUL character"};
    if (ValueAccess::shapeOf(setting.value()) == Shape::list)
      throw UsageError{"a setting has one value, and cannot take a List"};
  }
}

void Session::useSettings(std::span<const CallSetting> settings) {
  hasSettings_ = true;
  Guard{*this}.link().driver().useSettings(settings);
}

void Session::dropSettings() noexcept {
  if (!std::exchange(hasSettings_, false) || link_.lost()) return;
  try {
    link_.driver().useSettings({});
  } catch (...) {
    link_.giveUp(std::current_exception(), true);
  }
}

void Session::takeBorrowerFrom(Session& other) noexcept {
  link_.limits() = other.link_.limits();
  seenByFilters = other.seenByFilters.exchange(false);
  sessionRef_ = std::move(other.sessionRef_);
  if (sessionRef_) sessionRef_->session = this;
}

void ConnectionAccess::exchangeSessions(Connection& connection, Connection& other) noexcept {
  other.session_->takeBorrowerFrom(*connection.session_);
  std::swap(connection.loan_, other.loan_);
  std::swap(connection.session_, other.session_);
}

void Session::endWorkLevel() {
  if (!transactions_.hasOnlyWorkLevel()) return;
  const Guard call{*this};
  if (transactions_.state() == TransactionState::failed) {
    call.rollback(std::nullopt, Pace::patient);
  } else {
    statements_.commit(std::nullopt);
  }
}

void Session::releaseLocks(const CallScope& scope) noexcept {
  if (!statements_.calledFunction() || scope.stop->stop_requested()) return;
  try {
    if (Guard{*this}.statements().needsReset()) cleanNow(scope.deadline);
  } catch (...) {
    // The link has been given up, which releases the locks as well.
    return;
  }
}

Session::Condition Session::endLoan() noexcept {
  clearRef();
  link_.limits() = {.timeout = host_->settings.queryTimeout};
  statements_.endLoan();
  dropSettings();
  if (link_.lost()) return Condition::broken;
  forgetResults();
  if (keeper_ != nullptr && host_->settings.resetOnReturn != ResetOnReturn::never) {
    keeper_->endLoan();
  }
  transactions_.forget();
  const bool untidy = statements_.hasUnreadRows() || statements_.needsReset() ||
                      transactions_.state() != TransactionState::idle;
  return untidy ? Condition::needsCleaning : Condition::clean;
}

bool Session::clean(Waiter& waiter) {
  if (cannotReset_ || !waiter.keepGoing()) return false;
  dropSettings();
  std::vector<std::exception_ptr> errors;
  const auto attempt = [&](const auto& step) {
    try {
      if (!link_.lost()) step();
    } catch (...) {
      errors.push_back(std::current_exception());
    }
  };
  const auto onDriver = [&](const auto& step) {
    attempt([&] {
      try {
        step(link_.driver());
      } catch (...) {
        std::rethrow_exception(link_.named(std::current_exception()));
      }
    });
  };

  attempt([this] { statements_.cancelStream(); });
  transactions_.forget();
  onDriver([&](DriverConnection& driver) {
    if (driver.transactionState() != TransactionState::idle) driver.rollback(waiter);
  });
  onDriver([&](DriverConnection& driver) {
    // Init SQL may commit, so it never runs in a transaction that would not end.
    if (!statements_.needsReset() || driver.transactionState() != TransactionState::idle) return;
    reset(waiter);
  });

  if (!errors.empty()) link_.giveUp(errors.front(), true);
  throwChained(errors);
  return !cannotReset_ && !link_.lost();
}

void Session::cleanNow(TimePoint deadline) {
  if (activity_ == Activity::revoked) return;
  const Guard guard{*this};
  link_.limits() = {};
  DeadlineWaiter waiter{std::min(deadline, after(Clock::now(), host_->settings.validationTimeout))};
  clean(waiter);
}

void Session::validate(Waiter& waiter) {
  link_.require();
  DriverConnection& driver = link_.driver();
  const std::string& query = host_->settings.validationQuery;
  if (query.empty()) {
    driver.ping(waiter);
    return;
  }
  ResultWriter ignored;
  driver.refuseWrites(false, waiter);
  driver.executeScript(query, ignored, waiter);
  if (driver.transactionState() != TransactionState::idle) driver.rollback(waiter);
  forgetResults();
}

int Session::socket() const noexcept { return link_.driver().socket(); }

}  // namespace hads::detail
