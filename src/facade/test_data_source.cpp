#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "base/ascii.hpp"
#include "build_options.hpp"
#include "drivers/sqlite/planned_failures.hpp"
#include "hads/error.hpp"
#include "hads/filter.hpp"
#include "hads/testing.hpp"

namespace hads {
namespace {

using detail::sqlite::PlannedFailures;

constexpr const char* kTestFileName = "test.db";

/// A new folder that only its owner may enter. The destructor removes it with all that it holds.
class ThrowawayFolder {
 public:
  ThrowawayFolder() {
    std::error_code error;
    const std::filesystem::path parent = std::filesystem::temp_directory_path(error);
    if (!error) path_ = std::filesystem::absolute(parent / "hads-test-XXXXXX", error);
    if (!error && ::mkdtemp(path_.data()) == nullptr) error = {errno, std::generic_category()};
    if (error) throw ConfigError{"cannot make a folder under TMPDIR: " + error.message()};
  }
  ThrowawayFolder(const ThrowawayFolder&) = delete;
  ThrowawayFolder& operator=(const ThrowawayFolder&) = delete;
  ~ThrowawayFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const noexcept { return path_; }

 private:
  std::string path_;
};

/// Tells the driver which statements are the application's.
class StatementMarker final : public Filter {
 public:
  StatementMarker(std::shared_ptr<PlannedFailures> plan, const std::string& commitTable)
      : plan_{std::move(plan)}, commitTable_{commitTable.empty() ? "" : ' ' + commitTable + ' '} {}

  void beforeExecute(const StatementInfo& statement) override {
    if (commitTable_.empty() || !detail::ascii::contains(statement.sql, commitTable_))
      PlannedFailures::inStatementOf = plan_.get();
  }
  void afterExecute(const StatementInfo&, const Outcome&) override {
    PlannedFailures::inStatementOf = nullptr;
  }

 private:
  std::shared_ptr<PlannedFailures> plan_;
  std::string commitTable_;
};

Config withTestNode(Config config, const std::string& folder,
                    const std::shared_ptr<PlannedFailures>& plan) {
#if !HADS_WITH_SQLITE
  throw ConfigError{"a TestDataSource needs SQLite; add it with the Meson option -Dsqlite=enabled"};
#endif
  if (!config.nodes.empty() || !config.children.empty() || config.listener)
    throw ConfigError{"a TestDataSource makes its own node: give no nodes, children or listener"};
  // In WAL mode, as on a server, readers and the writer do not wait for each other.
  config.nodes = {{.name = "test",
                   .url = std::string{"sqlite:"} + kTestFileName +
                          "?mode=rwc&journal_mode=wal&synchronous=off&foreign_keys=on",
                   .directory = folder}};
  config.hooks.filters.push_back(std::make_shared<StatementMarker>(plan, config.commitTable));
  // Pruning commits in the background, which could use up a planned failure.
  config.commitRetention = {};
  return config;
}

}  // namespace

struct TestDataSource::Parts {
  explicit Parts(Config config) : source{withTestNode(std::move(config), folder.path(), plan)} {}

  ThrowawayFolder folder;
  std::string path = folder.path() + '/' + kTestFileName;
  std::shared_ptr<PlannedFailures> plan = PlannedFailures::makeFor(path);
  HighAvailableDataSource source;
};

TestDataSource::TestDataSource(std::string_view schema, Config config) {
  const bool hasCommitTable = !config.commitTable.empty();
  parts_ = std::make_unique<Parts>(std::move(config));
  // The first write creates the commit table, with a COMMIT that is not the test's.
  if (hasCommitTable) parts_->source.write([](Connection&) {});
  Connection connection = parts_->source.getConnection();
  if (!schema.empty()) connection.executeScript(schema);
  connection.commit();
}

TestDataSource::~TestDataSource() = default;

HighAvailableDataSource& TestDataSource::operator*() const noexcept { return parts_->source; }

std::string TestDataSource::path() const { return parts_->path; }

void TestDataSource::loseNextLink() noexcept { parts_->plan->link = true; }

void TestDataSource::loseNextCommitAnswer() noexcept { parts_->plan->commitAnswer = true; }

void TestDataSource::loseNextCommit() noexcept { parts_->plan->commit = true; }

bool TestDataSource::failurePending() const noexcept {
  const PlannedFailures& plan = *parts_->plan;
  return plan.link || plan.commit || plan.commitAnswer;
}

}  // namespace hads
