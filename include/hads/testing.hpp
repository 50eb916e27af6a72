#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "hads/config.hpp"
#include "hads/export.hpp"
#include "hads/high_available_data_source.hpp"

namespace hads {

/// For an application's tests: a data source over a new SQLite file, in which a test can cause
/// failures. The destructor closes the data source and deletes the file. Safe from any thread.
///
/// Each `lose…` function plans one failure, which strikes the first thread to get that far.
class HADS_API TestDataSource {
 public:
  /// Runs the script `schema` once. `config` must have no nodes, children or listener. Throws
  /// `ConfigError`, and whatever the script throws.
  explicit TestDataSource(std::string_view schema = {}, Config config = {});
  TestDataSource(const TestDataSource&) = delete;
  TestDataSource& operator=(const TestDataSource&) = delete;
  ~TestDataSource();

  HighAvailableDataSource& operator*() const noexcept;
  HighAvailableDataSource* operator->() const noexcept { return &**this; }
  /// The SQLite file.
  std::string path() const;

  /// The application's next statement does not run, and its connection breaks.
  void loseNextLink() noexcept;
  /// The next COMMIT of a transaction that may write is applied, and then its connection breaks.
  void loseNextCommitAnswer() noexcept;
  /// The same, except that the COMMIT is not applied. The caller cannot tell the two apart.
  void loseNextCommit() noexcept;
  /// Whether a planned failure has yet to strike.
  bool failurePending() const noexcept;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace hads
