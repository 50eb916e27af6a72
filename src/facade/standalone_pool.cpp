#include "facade/standalone_pool.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "calls/calls.hpp"
#include "calls/machine.hpp"
#include "calls/token_check.hpp"
#include "config/node_check.hpp"
#include "pool/borrow.hpp"

namespace hads {
namespace detail {
namespace {

constinit thread_local std::uint32_t standaloneHint = 0;

/// Every connection serves one borrow, and none is opened ahead of need.
void makeUnpooled(NodeConfig& node, PoolConfig& settings) {
  settings = checkNode(node, settings).pool;
  node.pool.clear();
  settings.maxActive = 1024;
  settings.maxUses = 1;
  settings.minIdle = settings.initialSize = 0;
  settings.maxIdle = 0;
  settings.maxWaiters.reset();
  settings.testOnBorrow = settings.testOnReturn = false;
}

void keepIfInherited(std::unique_ptr<StandalonePool>& impl) noexcept {
  if (impl->fork().inChild()) keepForever(impl.release());
}

}  // namespace

StandalonePool::StandalonePool(NodeConfig node, const PoolConfig& defaults, const Hooks& hooks)
    : node_{std::move(node)},
      checked_{checkNode(node_, defaults)},
      runtime_{Runtime::start(hooks)} {
  if (node_.name.empty()) node_.name = checked_.displayUrl;
  pool_ = Pool::open(runtime_, node_, checked_, hooks);
  slots_ = SlotView{pool_->slots()};
  if (!checked_.notice.empty()) {
    pool_->host().raise(checked_.noticeSeverity, EventKind::configuration, checked_.notice);
  }
  pool_->resume();
}

Connection StandalonePool::borrow(const Options& options, std::source_location where) {
  fork_.check();
  if (options.target.empty() && !needsSlowBorrow(options)) [[likely]] {
    if (Slot* slot = slots_.claimIdle(standaloneHint)) [[likely]]
      return slot->lend(slot, options.access == Access::read, where);
  }
  return borrowSlowly(options, where);
}

void StandalonePool::checkOptions(const Options& options) const {
  refuseTokenOutput(options);
  checkCallSettings(options.settings);
  if (!options.idempotencyKey.empty()) throw UsageError{"only a write can have an idempotencyKey"};
  const std::string_view target = options.target;
  if (target.empty() || target == node_.name || target == node_.group || target == node_.cluster)
    return;
  throw UsageError{fmt::format("no node or group is called '{}'; the only node is '{}'",
                               printable(target), node_.name)};
}

BorrowTerms StandalonePool::termsFor(const Options& options, std::source_location where,
                                     TimePoint now) const {
  return {.readOnly = options.access == Access::read,
          .where = where,
          .deadline = after(now, options.timeout.value_or(checked_.pool.maxWait)),
          .stop = &options.stop};
}

bool StandalonePool::prepare(Connection& connection, const Options& options,
                             TimePoint deadline) const {
  if (!needsSlowBorrow(options)) return true;
  if (!options.settings.empty())
    ConnectionAccess::sessionOf(connection).useSettings(options.settings);
  CallScope limit;
  limit.deadline = deadline;
  limit.stop = &options.stop;
  ConnectionAccess::setScope(connection, &limit);
  const Session::Guard session = guardOf(connection);
  session.link().limits().isolation = options.isolation;
  const bool fresh =
      hasWrites(session.link(), *pool_, positionsOf(options.after), {.isWriter = true});
  ConnectionAccess::setScope(connection, nullptr);
  return fresh;
}

Connection StandalonePool::borrowSlowly(const Options& options, std::source_location where) {
  checkOptions(options);
  const TimePoint started = Clock::now();
  const BorrowTerms terms = termsFor(options, where, started);
  for (;;) {
    {
      Connection connection = PoolBorrow{*pool_, terms, standaloneHint}.await();
      if (prepare(connection, options, terms.deadline)) return connection;
    }
    const TimePoint now = Clock::now();
    Sleeper{options.stop}.sleepUntil(std::min(now + tokenPause(now - started), terms.deadline));
    if (Clock::now() >= terms.deadline) {
      throw Unavailable{node_.name + " did not have the token's write in time", node_.name};
    }
  }
}

std::optional<Connection> StandalonePool::tryBorrow(const Options& options,
                                                    std::source_location where) {
  fork_.check();
  checkOptions(options);
  const BorrowTerms terms = termsFor(options, where, coarseNow());
  auto connection = PoolBorrow{*pool_, terms, standaloneHint}.takeIdle();
  if (connection && !prepare(*connection, options, terms.deadline)) return std::nullopt;
  return connection;
}

void StandalonePool::close() noexcept {
  if (fork_.inChild()) return;
  pool_->close();
  runtime_->stop();
}

}  // namespace detail

PooledDataSource::PooledDataSource(NodeConfig node, const PoolConfig& pool, const Hooks& hooks)
    : impl_{std::make_unique<detail::StandalonePool>(std::move(node), pool, hooks)} {}

PooledDataSource::~PooledDataSource() { detail::keepIfInherited(impl_); }

Connection PooledDataSource::borrow(const Options& options, std::source_location where) {
  return impl_->borrow(options, where);
}

std::optional<Connection> PooledDataSource::tryGetConnection(const Options& options,
                                                             std::source_location where) {
  return impl_->tryBorrow(options, where);
}

PoolStats PooledDataSource::stats() const {
  impl_->fork().check();
  return impl_->pool()->stats();
}

void PooledDataSource::close() noexcept { impl_->close(); }

UnpooledDataSource::UnpooledDataSource(NodeConfig node, PoolConfig settings, const Hooks& hooks) {
  detail::makeUnpooled(node, settings);
  impl_ = std::make_unique<detail::StandalonePool>(std::move(node), settings, hooks);
}

UnpooledDataSource::~UnpooledDataSource() { detail::keepIfInherited(impl_); }

Connection UnpooledDataSource::borrow(const Options& options, std::source_location where) {
  return impl_->borrow(options, where);
}

void UnpooledDataSource::close() noexcept { impl_->close(); }

}  // namespace hads
