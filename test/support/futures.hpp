#pragma once

// Asynchronous calls as futures.

#include <future>
#include <optional>

#include "hads/high_available_data_source.hpp"

namespace hads::test {

/// The end of a call. Its error travels as a value: a `std::future` would share it between two
/// threads, by a count that ThreadSanitizer cannot see.
template <class Result>
class Later {
 public:
  /// Call it once.
  auto completion() {
    std::promise<End> promise;
    end_ = promise.get_future();
    return [kept = std::move(promise)](std::exception_ptr error,
                                       std::optional<Result> result) mutable {
      kept.set_value({std::move(error), std::move(result)});
    };
  }

  bool isReady() const { return end_.wait_for(Duration::zero()) == std::future_status::ready; }
  Result get() {
    End end = end_.get();
    if (end.error || !end.result) std::rethrow_exception(std::move(end.error));
    return std::move(*end.result);
  }

 private:
  struct End {
    std::exception_ptr error;
    std::optional<Result> result;
  };

  std::future<End> end_;
};

template <class Work>
auto readLater(HighAvailableDataSource& db, Work work, const Options& options = {}) {
  Later<detail::ResultOf<Work>> later;
  db.startRead(std::move(work), options, later.completion());
  return later;
}

template <class Work>
auto writeLater(HighAvailableDataSource& db, Work work, const Options& options = {}) {
  Later<detail::ResultOf<Work>> later;
  db.startWrite(std::move(work), options, later.completion());
  return later;
}

}  // namespace hads::test
