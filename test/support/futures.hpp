#pragma once

// Asynchronous calls as futures.

#include <future>
#include <optional>

#include "hads/high_available_data_source.hpp"

namespace hads::test {

/// A completion that fulfils `promise`.
template <class Result>
auto fulfilling(std::promise<Result> promise) {
  return
      [kept = std::move(promise)](std::exception_ptr error, std::optional<Result> result) mutable {
        if (result) {
          kept.set_value(std::move(*result));
        } else {
          kept.set_exception(std::move(error));
        }
      };
}

template <class Work>
auto readLater(HighAvailableDataSource& db, Work work, const Options& options = {}) {
  std::promise<detail::ResultOf<Work>> promise;
  auto future = promise.get_future();
  db.startRead(std::move(work), options, fulfilling(std::move(promise)));
  return future;
}

template <class Work>
auto writeLater(HighAvailableDataSource& db, Work work, const Options& options = {}) {
  std::promise<detail::ResultOf<Work>> promise;
  auto future = promise.get_future();
  db.startWrite(std::move(work), options, fulfilling(std::move(promise)));
  return future;
}

template <class Result>
bool isReady(const std::future<Result>& future) {
  return future.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
}

}  // namespace hads::test
