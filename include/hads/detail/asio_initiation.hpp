#pragma once

#include <memory>
#include <source_location>
#include <utility>

#include "hads/export.hpp"
#include "hads/high_available_data_source.hpp"

namespace hads::detail {

/// What an Asio operation needs of its data source. A completion token may start the operation
/// after that has been destroyed, and it then fails with `Unavailable`.
struct HADS_API AsioInitiation {
 public:
  AsioInitiation(HighAvailableDataSource& db, bool isWrite, std::source_location where);

  static KeptOptions keep(const HighAvailableDataSource& db, const Options& options) {
    return db.keep(options);
  }

  bool isWrite() const noexcept { return isWrite_; }

  template <class Work, class Done>
  void start(Work work, Done done, KeptOptions options) const {
    startTask(taskOf(std::move(work), std::move(done)), std::move(options));
  }

  template <class Handle, class Done>
  void open(const Sql* query, Done done, KeptOptions options, const std::stop_token& stop) const {
    HandleAccess::open<Handle>(calls_, query, std::move(done), std::move(options), stop, where_);
  }

 private:
  void startTask(std::unique_ptr<AsyncTask> task, KeptOptions options) const;

  std::weak_ptr<CallContext> calls_;
  bool isWrite_;
  std::source_location where_;
};

}  // namespace hads::detail
