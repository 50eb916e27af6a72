#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <source_location>
#include <string_view>

#include "calls/commit_table.hpp"
#include "hads/high_available_data_source.hpp"
#include "routing/search.hpp"
#include "routing/thread_view.hpp"

namespace hads::detail {

/// Lends connections, and runs `read` and `write` with their retries. Safe from any thread.
class Router : public std::enable_shared_from_this<Router> {
 public:
  Router(std::shared_ptr<Runtime> runtime, std::shared_ptr<Topology> topology,
         const Config& config);

  Connection borrow(const Options& options, std::source_location where) {
    const Pool* lender = nullptr;
    if (Slot* slot = claim(targetOf(options), options.access, lender)) [[likely]]
      return slot->lend(slot, options.access == Access::read, where);
    return borrowSlowly(options, where, lender);
  }
  std::optional<Connection> tryBorrow(const Options& options, std::source_location where);
  /// In read.cpp and write.cpp.
  void read(Work work, const Options& options, std::source_location where);
  void write(Work work, const Options& options, std::source_location where);

  /// The whole of the usual borrow. If it finds no idle slot, `chosen` is still the pool that the
  /// selector chose, if it was asked; that is only good for comparing.
  [[gnu::always_inline]] Slot* claim(std::string_view target, Access access, const Pool*& chosen) {
    fork_.check();
    ThreadView* const view = ThreadView::of(*topology_);
    const Snapshot::Routes* routes = view != nullptr ? view->routesFor(target) : nullptr;
    if (routes == nullptr) [[unlikely]]
      return nullptr;
    const Route& route = (*routes)[static_cast<std::size_t>(access)];
    if (route.entries.empty()) [[unlikely]]
      return nullptr;
    const std::size_t choice = view->selector->select(Candidates{route, view->state});
    if (choice >= route.entries.size()) [[unlikely]]
      return nullptr;
    const Route::Entry& entry = route.entries[choice];
    chosen = entry.pool;
    std::uint32_t& hint = view->state.hint(choice);
    Slot* const slot = entry.slots.claimAt(hint);
    return slot != nullptr ? slot : entry.slots.claimIdle(hint);
  }

  std::string_view targetOf(const Options& options) const noexcept {
    if (!options.target.empty() || innermostScope == nullptr) [[likely]]
      return options.target;
    return scopedTarget();
  }

  std::uint64_t id() const noexcept { return id_; }
  const ForkGuard& fork() const noexcept { return fork_; }
  Runtime& runtime() const noexcept { return *runtime_; }
  Topology& topology() const noexcept { return *topology_; }
  /// Null if there is none.
  CommitTable* commitTable() const noexcept { return commitTable_.get(); }
  Duration suspectAfter() const noexcept { return suspectAfter_; }
  bool multiPrimary() const noexcept { return multiPrimary_; }
  Status status() const;

  struct Counters {
    std::atomic<std::uint64_t> readRetries{0};
    std::atomic<std::uint64_t> writeRetries{0};
    std::atomic<std::uint64_t> unavailable{0};
    std::atomic<std::uint64_t> unknownOutcomes{0};
  };
  Counters& counters() noexcept { return counters_; }

  [[gnu::tls_model(
      "initial-exec")]] static constinit inline thread_local const TargetScope* innermostScope =
      nullptr;

 private:
  Connection borrowSlowly(const Options& options, std::source_location where, const Pool* chosen);
  std::string_view scopedTarget() const noexcept;

  const ForkGuard fork_;
  const std::shared_ptr<Topology> topology_;
  const std::shared_ptr<Runtime> runtime_;
  const std::unique_ptr<CommitTable> commitTable_;
  const std::uint64_t id_ = uniqueNumber();
  const Duration suspectAfter_;
  const bool multiPrimary_;
  alignas(64) Counters counters_;
};

}  // namespace hads::detail
