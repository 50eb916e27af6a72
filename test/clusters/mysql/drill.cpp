#include "clusters/mysql/drill.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include "support/paths.hpp"

namespace hads::test {

Config recipeFor(const SyncGroup& group, const std::string& name) {
  static const TempDir folder;
  std::string text = readFile(fmt::format("{}/docs/recipes/{}.properties", sourceDir(), name));
  const auto replace = [&](const std::string& from, const std::string& to) {
    const std::size_t at = text.find(from);
    REQUIRE(at != std::string::npos);
    text.replace(at, from.size(), to);
  };
  for (int member = 0; member < SyncGroup::kMembers; ++member) {
    replace(SyncGroup::nameOf(member) + ".example",
            fmt::format("127.0.0.1:{}", group[member].port()));
    replace("${env:SHOP_PASSWORD}", DatabaseServer::kPassword);
  }
  Config config = Config::fromFile(folder.replace(name + ".properties", text));
  config.hooks.log = nullptr;
  return config;
}

int writerOf(const HighAvailableDataSource& db) {
  std::string name;
  REQUIRE(eventually([&] { return !(name = db.status().primary).empty(); }));
  return name.back() - '1';
}

bool isSetAside(HighAvailableDataSource& db, int member, std::string_view part) {
  const std::string name = SyncGroup::nameOf(member);
  return eventually([&] { return contains(statusOf(db, name).reason, part); }) &&
         becomes(db, name, NodeState::suspect);
}

Drill::Drill(SyncGroup& group, const std::vector<Config>& configs)
    : group_{group}, sources_{configs.begin(), configs.end()} {
  const MysqlServer& writer = group[writerOf(db())];
  Bank::createTables(writer);
  writer.sql(
      "CREATE TABLE notes (id INT PRIMARY KEY, n INT); INSERT INTO notes VALUES (0, 0), (1, 0)");
  for (int member = 0; member < SyncGroup::kMembers; ++member) {
    REQUIRE(eventually([&] {
      return !group[member].sql("SHOW TABLES LIKE 'notes'").empty() &&
             !group[member].sql("SELECT 1 FROM notes").empty();
    }));
  }
  int row = 0;
  for (HighAvailableDataSource& source : sources_) {
    const auto transfer = [this, &source] {
      pause();
      return bank_.transfer(source, Bank::Teller::exact).has_value();
    };
    bank_.employ(transfer);
    bank_.employ(transfer);
    auditors_.emplace_back(source, Bank::kAudit, 1);
    tokenReaders_.emplace_back([this, &source, own = row++](const std::stop_token& stop) {
      for (int turn = 0; !stop.stop_requested(); ++turn) readOwnWrite(source, own, turn % 3);
    });
  }
  requireProgress();
}

void Drill::readOwnWrite(HighAvailableDataSource& db, int row, int way) {
  const auto current = [row](Connection& c) {
    return c.queryOne<int>("SELECT n FROM notes WHERE id = ?", row);
  };
  try {
    WriteToken token;
    const int written = db.write(
        [&](Connection& c) {
          c.execute("UPDATE notes SET n = n + 1 WHERE id = ?", row);
          return current(c);
        },
        {.token = way == 0 ? &token : nullptr});
    HighAvailableDataSource& other = &db == &sources_.front() ? sources_.back() : sources_.front();
    const std::uint64_t unproven = db.status().readsUnproven;
    const std::array options{Options{.after = &token, .consistency = Consistency::eventual},
                             Options{.consistency = Consistency::latest}, Options{}};
    const int read = (way == 1 ? other : db).read(current, options.at(way));
    if (read != written && (way != 2 || db.status().readsUnproven == unproven))
      throw Error{fmt::format("wrote {}, and read {} in way {}", written, read, way)};
    ++tokenReads_;
  } catch (const Error& error) {
    const std::lock_guard lock{mutex_};
    if (problems_.size() < 2000) problems_ += error.what() + std::string{"\n"};
  }
  pause();
}

// A member that rejoins applies its backlog on one thread. On a busy machine it would never catch
// up with writers at full speed.
void Drill::pause() const {
  std::this_thread::sleep_for(std::chrono::milliseconds{rejoining_ ? 200 : 10});
}

void Drill::requireProgress() {
  REQUIRE(bank_.progresses());
  const int before = tokenReads_;
  REQUIRE(eventually([&] { return tokenReads_ >= before + 10; }, 2 * kPatience));
}

void Drill::strike(Fault fault, int member) {
  if (fault == Fault::kill) group_[member].crash();
  if (fault == Fault::cutOff) group_.cutOff(member);
  if (fault == Fault::stop) group_.stop(member);
  for (const HighAvailableDataSource& source : sources_) {
    REQUIRE(eventually(
        [&] { return statusOf(source, SyncGroup::nameOf(member)).state != NodeState::up; }));
  }
  requireProgress();
}

void Drill::heal(int member) {
  rejoining_ = true;
  group_.rejoin(member);
  rejoining_ = false;
  for (HighAvailableDataSource& source : sources_) {
    const std::string name = SyncGroup::nameOf(member);
    const bool up = becomes(source, name, NodeState::up);
    REQUIRE_MESSAGE(up, statusOf(source, name).reason);
  }
  requireProgress();
}

void Drill::finish() {
  bank_.close();
  tokenReaders_.clear();
  CHECK(problems_ == "");
  for (Readers& auditor : auditors_) CHECK(auditor.finish() == "");
  for (int member = 0; member < SyncGroup::kMembers; ++member) {
    CAPTURE(member);
    // A member may still be applying the last transfers.
    std::string differences;
    CHECK_MESSAGE(eventually([&] {
                    return (differences = bank_.check(Bank::booksOf(group_[member]))).empty();
                  }),
                  differences);
  }
  CHECK(bank_.allSucceeded());
  MESSAGE(Bank::describe(bank_.totals()), "; ", tokenReads_.load(), " token reads");
}

}  // namespace hads::test
