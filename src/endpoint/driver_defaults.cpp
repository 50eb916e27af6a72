// What a driver does where it overrides nothing.

#include "endpoint/row_error.hpp"
#include "hads/driver.hpp"
#include "hads/error.hpp"

namespace hads {

std::uint64_t DriverStatement::executeBatch(std::span<const Value> parameters, std::size_t rows,
                                            Waiter& waiter) {
  std::uint64_t affected = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    // Quick statements never wait long enough for a limit to be looked at.
    if (row % 64 == 63 && !waiter.keepGoing()) {
      throw SqlError{"the batch was stopped", SqlErrorKind::interrupted};
    }
    const std::size_t width = parameters.size() / rows;
    ResultWriter out;
    try {
      execute(parameters.subspan(row * width, width), out, waiter);
    } catch (const SqlError& error) {
      throw detail::atRow(error, row);
    }
    affected += out.affected();
  }
  return affected;
}

void DriverStatement::openStream(std::span<const Value>, Waiter&) {
  throw UsageError{"this driver cannot stream results"};
}

bool DriverStatement::fetch(ResultWriter&, Waiter&) { return false; }

void DriverStatement::closeStream(Waiter&) {}

bool DriverConnection::reset(Waiter&) { return false; }

ServerStatus DriverConnection::probe(Waiter& waiter) {
  ping(waiter);
  return {};
}

ServerStatus DriverConnection::catchUp(Waiter& waiter) { return probe(waiter); }

ServerStatus DriverConnection::progress(Waiter& waiter) { return probe(waiter); }

std::string DriverConnection::serverIdentity() const { return {}; }

std::string DriverConnection::reportedCommit() const { return {}; }

void DriverConnection::useSettings(std::span<const CallSetting> settings) {
  if (settings.empty()) return;
  throw UsageError{
      "Options::settings needs PostgreSQL, MySQL or MariaDB: this database has no settings for "
      "one call"};
}

std::string DriverConnection::commitPosition(Waiter&) { return {}; }

bool DriverConnection::failedCleanly() const noexcept { return false; }

int DriverConnection::socket() const noexcept { return -1; }

bool DriverConnection::backslashEscapes() const noexcept { return false; }

std::function<void(Waiter&)> DriverConnection::canceller(bool) const { return {}; }

std::function<void(Waiter&)> DriverConnection::cancellerSparingCommit(CancelTarget target) const {
  return canceller(target != CancelTarget::statement);
}

bool DriverConnection::storedForGood() const noexcept { return false; }

bool DriverConnection::sessionChanged() const noexcept { return false; }

std::size_t DriverConnection::retainedBytes() const noexcept { return 0; }

std::string DriverConnection::sessionId() const { return {}; }

SessionActivity DriverConnection::activityOf(std::string_view, Waiter&) {
  return SessionActivity::unknown;
}

std::function<void(Waiter&)> DriverConnection::poolerCheck() const { return {}; }

void DriverConnection::send(Exchange& exchange, Waiter& waiter) {
  if (exchange.probes) exchange.server = progress(waiter);
  if (exchange.begin) {
    begin(*exchange.begin, waiter);
    exchange.begun = true;
  }
  for (ExchangeStep& step : exchange.steps) {
    if (exchange.separates && !exchange.readOnly) return;
    if (exchange.separates) useSettings(step.settings);
    if (!waiter.keepGoing()) throw SqlError{"the exchange was stopped", SqlErrorKind::interrupted};
    step.statement->execute(step.values, *step.out, waiter);
    ++exchange.answered;
    // Nothing here could keep one caller's read from the next.
    if (exchange.separates) return;
  }
  if (exchange.commits) {
    commit(waiter);
    exchange.committed = true;
  }
  if (exchange.asksPosition) exchange.position = commitPosition(waiter);
}

bool DriverConnection::pipelines(const Exchange&) const { return false; }

Copying* DriverConnection::copying() noexcept { return nullptr; }

Notifying* DriverConnection::notifying() noexcept { return nullptr; }

void DriverConnection::initSqlRan(std::span<const std::string>) noexcept {}

void DriverConnection::forgetResults() noexcept {}

detail::NativeAccess* DriverConnection::nativeAccess() noexcept { return nullptr; }

detail::SessionKeeping* DriverConnection::sessionKeeping() noexcept { return nullptr; }

detail::Inspection* DriverConnection::inspection() noexcept { return nullptr; }

DriverCapabilities Driver::capabilities() const noexcept { return {}; }

SqlDialect Driver::dialect() const noexcept { return SqlDialect::standard; }

EndpointReport Driver::check(const Endpoint&) const { return {}; }

Reach Driver::compare(std::string_view, std::string_view) const { return Reach::behind; }

}  // namespace hads
