#pragma once

#include <atomic>
#include <memory>
#include <string>

namespace hads::detail::sqlite {

/// The failures that a `TestDataSource` has planned for the connections to its file.
struct PlannedFailures {
  /// A plan for the file at this absolute path. It applies to the connections that are opened
  /// while it is kept.
  static std::shared_ptr<PlannedFailures> makeFor(const std::string& path);
  /// Null unless the file has a plan.
  static std::shared_ptr<PlannedFailures> of(const std::string& path);

  /// Set while this thread runs a statement of the application's. The statements that hads itself
  /// runs, often in the background, must not use up the lost link.
  static constinit inline thread_local const PlannedFailures* inStatementOf = nullptr;

  bool takeLink() noexcept { return inStatementOf == this && link.exchange(false); }

  std::atomic<bool> link{false};
  std::atomic<bool> commit{false};
  std::atomic<bool> commitAnswer{false};
};

}  // namespace hads::detail::sqlite
