#include "session/statement_monitor.hpp"

#include <algorithm>
#include <utility>

#include "session/statement_recorder.hpp"
#include "session/statement_tally.hpp"

namespace hads::detail {
namespace {

std::string shortenedSql(std::string_view sql) {
  std::size_t end = StatementMonitor::kLongestText;
  if (sql.size() <= end) return std::string{sql};
  // Not within a character of UTF-8.
  while (end > 0 && (static_cast<unsigned char>(sql[end]) & 0xC0U) == 0x80U) --end;
  return std::string{sql.substr(0, end)} + "...";
}

void addTally(StatementTally& sum, const StatementTally& tally) noexcept {
  sum.errors += tally.errors;
  sum.hedges += tally.hedges;
  sum.time += tally.time;
  for (std::size_t i = 0; i < sum.buckets.size(); ++i) {
    if (const std::uint64_t calls = tally.buckets[i]; calls != 0) sum.buckets[i] += calls;
  }
}

}  // namespace

StatementMonitor::StatementMonitor() : others_{std::make_shared<StatementTally>("")} {}

std::shared_ptr<StatementTally> StatementMonitor::tallyOf(std::string_view redactedSql) {
  std::string text = shortenedSql(redactedSql);
  const std::lock_guard lock{mutex_};
  if (const auto found = tallies_.find(text); found != tallies_.end()) return found->second;
  if (tallies_.size() >= kMostStatements) makeRoom();
  auto tally = std::make_shared<StatementTally>(std::move(text));
  tallies_.emplace(tally->sql, tally);
  return tally;
}

void StatementMonitor::makeRoom() {
  std::vector<std::pair<Duration::rep, std::shared_ptr<StatementTally>>> byTime;
  byTime.reserve(tallies_.size());
  for (const auto& [text, tally] : tallies_) byTime.emplace_back(tally->time, tally);
  std::ranges::sort(byTime);
  byTime.resize(byTime.size() / 2);
  for (const auto& [time, tally] : byTime) {
    tally->dropped = true;
    addTally(*others_, *tally);
    tallies_.erase(tally->sql);
  }
}

void StatementMonitor::join(const StatementRecorder& recorder) {
  const std::lock_guard lock{mutex_};
  recorders_.insert(&recorder);
}

void StatementMonitor::leave(const StatementRecorder& recorder) noexcept {
  const std::lock_guard lock{mutex_};
  recorders_.erase(&recorder);
}

std::vector<std::shared_ptr<const StatementTally>> StatementMonitor::tallies() const {
  std::vector<std::shared_ptr<const StatementTally>> all;
  const std::lock_guard lock{mutex_};
  all.reserve(tallies_.size() + 1);
  for (const auto& [text, tally] : tallies_) all.push_back(tally);
  all.push_back(others_);
  return all;
}

std::vector<StatementMonitor::BusySession> StatementMonitor::busySessions() const {
  std::vector<BusySession> sessions;
  const std::lock_guard lock{mutex_};
  for (const StatementRecorder* recorder : recorders_) {
    BusySession session = recorder->look();
    if (!session.statements.empty()) sessions.push_back(std::move(session));
  }
  return sessions;
}

}  // namespace hads::detail
