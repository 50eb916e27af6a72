#include "calls/lane.hpp"

namespace hads::detail {

Lane::Key Lane::keyOf(const AsyncCall& call) noexcept {
  const Options& options = call.options;
  // Any node that takes writes can run at any level.
  if (call.isWrite) return {options.target, Access::write, false, false};
  return {options.target, call.needsPrimary ? Access::write : Access::read,
          options.isolation == Isolation::serializable, true};
}

RouteRequest Lane::requestOf(const Key& key) noexcept {
  return {.target = std::get<0>(key), .access = std::get<1>(key), .serializable = std::get<2>(key)};
}

Lane::Lane(const Key& key, Duration connectPatience, std::function<void(Lane&)> onWake)
    : target_{std::get<0>(key)},
      key_{target_, std::get<1>(key), std::get<2>(key), std::get<3>(key)},
      connectPatience_{connectPatience},
      onWake_{std::move(onWake)} {}

std::optional<Lane::Lent> Lane::tryBorrow(const Router& router, TimePoint since,
                                          std::source_location where) {
  const bool readOnly = std::get<3>(key_);
  if (!borrow_) {
    RouteRequest request = requestOf(key_);
    Pool* chosen = nullptr;
    if (Slot* slot =
            request.serializable ? nullptr : router.claim(target_, request.access, chosen)) {
      return Lent{slot->lend(slot, readOnly, where), chosen};
    }
    request.preferred = chosen;
    if (readOnly) request.connectPatience = connectPatience_;
    borrow_.emplace(router, request,
                    BorrowTerms{.readOnly = readOnly,
                                .where = where,
                                .stop = &neverStops_,
                                .since = since,
                                .owner = this,
                                .unvalidated = &unvalidated_});
  }
  std::optional<Connection> connection;
  try {
    connection = borrow_->step();
  } catch (...) {
    borrow_.reset();
    throw;
  }
  if (!connection) return std::nullopt;
  Lent lent{std::move(*connection), borrow_->lender(), std::exchange(unvalidated_, false)};
  waitedForBusyPool_ = borrow_->waitedForBusyPool();
  borrow_.reset();
  return lent;
}

}  // namespace hads::detail
