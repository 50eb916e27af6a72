#pragma once

#include <memory>
#include <optional>

#include "hads/data_source.hpp"
#include "pool/pool.hpp"

namespace hads::detail {

/// A pool with threads of its own: what stands behind the data sources for one database.
class StandalonePool {
 public:
  StandalonePool(NodeConfig node, const PoolConfig& defaults, const Hooks& hooks);
  StandalonePool(const StandalonePool&) = delete;
  StandalonePool& operator=(const StandalonePool&) = delete;
  ~StandalonePool() { close(); }

  static StandalonePool& of(PooledDataSource& source) noexcept { return *source.impl_; }

  Connection borrow(const Options& options, std::source_location where);
  std::optional<Connection> tryBorrow(const Options& options, std::source_location where);
  void close() noexcept;

  const NodeConfig& node() const noexcept { return node_; }
  const CheckedNode& checked() const noexcept { return checked_; }
  const std::shared_ptr<Pool>& pool() const noexcept { return pool_; }
  const ForkGuard& fork() const noexcept { return fork_; }

 private:
  Connection borrowSlowly(const Options& options, std::source_location where);
  void checkOptions(const Options& options) const;
  /// Applies the options to a connection. False if its server lacks the write of `options.after`.
  bool prepare(Connection& connection, const Options& options, TimePoint deadline) const;
  BorrowTerms termsFor(const Options& options, std::source_location where, TimePoint now) const;

  ForkGuard fork_;
  SlotView slots_;
  NodeConfig node_;
  CheckedNode checked_;
  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<Pool> pool_;
};

}  // namespace hads::detail
