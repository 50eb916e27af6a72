#include "cli/statement_rates.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace hads::cli {
namespace {

std::string tailText(const Histogram& times) {
  std::uint64_t seen = 0;
  for (std::size_t i = 0; i < Histogram::kBounds.size(); ++i) {
    seen += times.buckets.at(i);
    if (seen * 100 >= times.count * 99) return "<" + detail::describe(Histogram::kBounds.at(i));
  }
  return ">" + detail::describe(Histogram::kBounds.back());
}

}  // namespace

StatementRates::Interval StatementRates::between(Totals before, const Totals& now) {
  if (before.at == now.at) return before.sinceLast;
  const std::chrono::duration<double> elapsed = now.at - before.at;
  // The counts start again when the node is replaced or the application restarts.
  bool restarted = now.errors < before.errors;
  for (std::size_t i = 0; i < now.times.buckets.size(); ++i)
    restarted = restarted || now.times.buckets.at(i) < before.times.buckets.at(i);
  if (restarted) before = {};

  Interval interval{now.times, static_cast<double>(now.errors - before.errors) / elapsed.count()};
  for (std::size_t i = 0; i < now.times.buckets.size(); ++i)
    interval.times.buckets.at(i) -= before.times.buckets.at(i);
  interval.times.count -= before.times.count;
  interval.times.sum -= before.times.sum;
  return interval;
}

void StatementRates::add(const std::vector<Instance>& instances) {
  decltype(totals_) next;
  for (const Instance& instance : instances) {
    if (!instance.status) continue;
    for (const NodeStatus& node : instance.status->nodes) {
      if (!node.listed) continue;
      const std::pair key{node.name, instance.endpoint};
      Totals now{node.pool.queryTime, node.pool.statementErrors, instance.answeredAt};
      if (const auto before = totals_.find(key); before != totals_.end())
        now.sinceLast = between(before->second, now);
      next[key] = now;
    }
  }
  totals_ = std::move(next);
}

std::vector<Cell> StatementRates::cells(const NodeStatus& node) const {
  Interval sum;
  for (auto entry = totals_.lower_bound({node.name, ""});
       entry != totals_.end() && entry->first.first == node.name; ++entry) {
    const Interval& part = entry->second.sinceLast;
    for (std::size_t i = 0; i < sum.times.buckets.size(); ++i)
      sum.times.buckets.at(i) += part.times.buckets.at(i);
    sum.times.count += part.times.count;
    sum.times.sum += part.times.sum;
    sum.errorsPerSecond += part.errorsPerSecond;
  }
  if (!node.listed || sum.times.count == 0) return std::vector(3, Cell{"-", Style::dim});
  const bool failed = sum.errorsPerSecond > 0;
  return {{detail::describe(sum.times.sum / static_cast<Duration::rep>(sum.times.count))},
          {tailText(sum.times)},
          {failed ? fmt::format("{:.1f}", sum.errorsPerSecond) : "0",
           failed ? Style::bad : Style::plain}};
}

}  // namespace hads::cli
