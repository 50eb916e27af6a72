#include "chaos/bank.hpp"

#include <algorithm>
#include <exception>
#include <random>
#include <utility>

#include "support/futures.hpp"

namespace hads::test {
namespace {

constexpr int kAccounts = 20;

std::vector<Sql> stepsOf(int id) {
  std::mt19937 random{static_cast<unsigned>(id)};
  // In order, so that a deadlock's one-second wait does not pass for a fault.
  const int from = static_cast<int>(random() % (kAccounts / 2));
  const int to = from + 1 + static_cast<int>(random() % (kAccounts / 2));
  const int amount = 1 + static_cast<int>(random() % 100);
  const char* const change = "UPDATE accounts SET balance = balance + ?, step = ? WHERE id = ?";
  return {{change, -amount, Bank::kDebit, from},
          {change, amount, Bank::kCredit, to},
          {"INSERT INTO ledger VALUES (?, ?, ?, ?, ?)", id, from, to, amount, Bank::kRecord}};
}

void move(Connection& connection, int id) {
  for (const Sql& step : stepsOf(id)) connection.query(step);
}

/// Transfers take turns at the kinds of `write`.
void writeTransfer(HighAvailableDataSource& db, int id, const Options& options) {
  const auto work = [id](Connection& connection) {
    move(connection, id);
    return id;
  };
  switch (id % 4) {
    case 0:
      writeLater(db, stepsOf(id), options).get();
      break;
    case 1:
      db.write(work, options);
      break;
    case 2:
      db.write(stepsOf(id), options);
      break;
    default:
      writeLater(db, work, options).get();
  }
}

/// Whether the error is of a kind which says that nothing at all was committed.
bool deniesAnyCommit(const std::exception& error) {
  return dynamic_cast<const ConnectionLost*>(&error) != nullptr ||
         dynamic_cast<const Timeout*>(&error) != nullptr ||
         dynamic_cast<const Unavailable*>(&error) != nullptr;
}

}  // namespace

void Bank::createTables(const DatabaseServer& primary) {
  primary.sql("CREATE TABLE accounts (id INT PRIMARY KEY, balance INT, step VARCHAR(20))");
  // No key, so that nothing but hads keeps a transfer from being applied twice.
  primary.sql("CREATE TABLE ledger (id INT, source INT, target INT, amount INT, step VARCHAR(20))");
  std::string rows = "(0, 0, '')";
  for (int id = 1; id < kAccounts; ++id) rows += ", (" + std::to_string(id) + ", 0, '')";
  primary.sql("INSERT INTO accounts VALUES " + rows);
}

Bank::Books Bank::booksOf(const DatabaseServer& primary) {
  Books books;
  for (const auto& row : primary.sql("SELECT id, source, target, amount FROM ledger")) {
    books.ledger.push_back(
        {std::stoi(row[0]), std::stoi(row[1]), std::stoi(row[2]), std::stoi(row[3])});
  }
  for (const auto& row : primary.sql("SELECT id, balance FROM accounts")) {
    books.balances[std::stoi(row[0])] = std::stoi(row[1]);
  }
  return books;
}

Bank::Bank(std::string target, Judge judge)
    : target_{std::move(target)}, judge_{std::move(judge)} {}

std::optional<int> Bank::transfer(HighAvailableDataSource& db, Teller teller, WriteToken* token) {
  const int id = ++lastId_;
  const auto write = [&] {
    writeTransfer(db, id, {.target = target_, .timeout = kTimeout, .token = token});
  };
  Outcome outcome = outcomeOf(teller, write);
  if (outcome.told == Told::unknown && teller == Teller::blind) outcome = outcomeOf(teller, write);
  record(id, outcome);
  return outcome.told == Told::done ? std::optional{id} : std::nullopt;
}

bool Bank::transferNested(HighAvailableDataSource& db) {
  const int innerId = ++lastId_;
  const int outerId = ++lastId_;
  const Options options{.target = target_, .timeout = kTimeout};
  bool innerDone = false;
  // The inner write comes first, or it would wait for the outer one's locks.
  const auto work = [&](Connection& outer) {
    db.write([innerId](Connection& inner) { move(inner, innerId); }, options);
    innerDone = true;
    move(outer, outerId);
  };
  Outcome outcome = outcomeOf(Teller::exact, [&] {
    try {
      db.write(work, options);
    } catch (const Error& error) {
      if (innerDone && deniesAnyCommit(error)) {
        report(std::string{"an error denied a nested write that had committed: "} + error.what());
      }
      throw;
    }
  });
  record(innerId, innerDone ? Outcome{.teller = Teller::exact} : outcome);
  outcome.enclosing = innerDone || outcome.told == Told::unknown;
  record(outerId, outcome);
  return outcome.told == Told::done;
}

Bank::Outcome Bank::outcomeOf(Teller teller, const std::function<void()>& write) const {
  try {
    write();
    return {.teller = teller};
  } catch (const std::exception& error) {
    const bool unknown = dynamic_cast<const OutcomeUnknown*>(&error) != nullptr;
    const Circumstances now = judge_ ? judge_(error.what()) : Circumstances{.excuse = !unknown};
    return {unknown ? Told::unknown : Told::failed, teller,
            error.what() + (now.name.empty() ? "" : ", in " + now.name), now.excuse};
  }
}

void Bank::record(int id, const Outcome& outcome) {
  const std::lock_guard lock{mutex_};
  outcomes_[id] = outcome;
}

void Bank::report(const std::string& problem) {
  const std::string line = judge_ ? problem + ", in " + judge_("").name : problem;
  const std::lock_guard lock{mutex_};
  reported_.insert(line);
}

void Bank::employ(std::function<bool()> job) {
  workers_.emplace_back([this, job = std::move(job)](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (job()) {
        const std::lock_guard lock{mutex_};
        ++successes_[std::this_thread::get_id()];
      }
      std::this_thread::sleep_for(std::chrono::milliseconds{15});
    }
  });
}

void Bank::employ(HighAvailableDataSource& db, Teller teller) {
  employ([this, &db, teller] { return transfer(db, teller).has_value(); });
}

bool Bank::progresses() const {
  const auto now = [this] {
    const std::lock_guard lock{mutex_};
    return successes_;
  };
  auto before = now();
  return eventually(
      [&] {
        auto after = now();
        return std::ranges::all_of(workers_, [&](const std::jthread& worker) {
          return after[worker.get_id()] > before[worker.get_id()];
        });
      },
      2 * kPatience);
}

void Bank::close() {
  for (std::jthread& worker : workers_) worker.request_stop();
  workers_.clear();
}

std::string Bank::check(const Books& books) const {
  std::map<int, int> applied;
  std::map<int, int> balances;
  for (const Transfer& entry : books.ledger) {
    ++applied[entry.id];
    balances[entry.source] -= entry.amount;
    balances[entry.target] += entry.amount;
  }
  std::string problems;
  for (const auto& [account, balance] : books.balances) {
    if (balances[account] == balance) continue;
    problems += "account " + std::to_string(account) + " differs from the ledger\n";
  }
  const std::lock_guard lock{mutex_};
  for (const auto& [id, outcome] : outcomes_) {
    const char* const problem = problemWith(id, outcome, applied[id], books);
    if (problem == nullptr) continue;
    problems += "transfer " + std::to_string(id) + " " + problem + ": " + outcome.message + "\n";
  }
  for (const std::string& problem : reported_) problems += problem + "\n";
  return problems;
}

const char* Bank::problemWith(int id, const Outcome& outcome, int applied, const Books& books) {
  if (applied > 1) return "was applied twice";
  if (outcome.told == Told::done) return applied == 0 ? "was acknowledged and is missing" : nullptr;
  if (outcome.told == Told::failed && applied == 1) return "was reported as failed and is applied";
  if (outcome.enclosing) return nullptr;
  if (outcome.told == Told::failed) return outcome.excused ? nullptr : "failed without a cause";
  if (books.commitsSent && !books.commitsSent->contains(id)) {
    return "has an unknown outcome although no COMMIT was sent";
  }
  if (outcome.teller != Teller::exact || outcome.excused) return nullptr;
  return "has an unknown outcome in spite of the commit table";
}

bool Bank::allSucceeded() const {
  const std::lock_guard lock{mutex_};
  return std::ranges::all_of(outcomes_,
                             [](const auto& entry) { return entry.second.told == Told::done; });
}

std::map<std::string, std::uint64_t> Bank::totals() const {
  std::map<std::string, std::uint64_t> totals;
  const std::lock_guard lock{mutex_};
  for (const auto& [id, outcome] : outcomes_) {
    if (outcome.told == Told::done) {
      ++totals["transfers acknowledged"];
    } else if (outcome.enclosing) {
      ++totals["transfers not repeated around a nested one"];
    } else if (outcome.told == Told::failed) {
      ++totals["transfers that failed"];
    } else {
      ++totals[outcome.teller == Teller::exact ? "unknown outcomes with the commit table"
                                               : "unknown outcomes without the commit table"];
    }
  }
  return totals;
}

std::string Bank::describe(const std::map<std::string, std::uint64_t>& totals) {
  std::string text;
  for (const auto& [name, count] : totals) {
    text += (text.empty() ? "" : ", ") + std::to_string(count) + " " + name;
  }
  return text;
}

}  // namespace hads::test
