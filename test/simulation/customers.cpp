#include "simulation/customers.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace hads::test::sim {
namespace {

using Teller = BankRecord::Teller;
using Told = BankRecord::Told;

constexpr int kReadsInBurst = 12;
constexpr nanoseconds kBurstGap = milliseconds{60};
constexpr nanoseconds kLongestThought = milliseconds{50};

std::string messageOf(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return known.what();
  }
  return {};
}

template <class Kind>
bool isA(const std::exception_ptr& error) {
  try {
    if (error) std::rethrow_exception(error);
  } catch (const Kind&) {
    return true;
  } catch (const std::exception&) {
    return false;
  }
  return false;
}

const char* anyQuery() {
  constexpr std::array kQueries{kSumOfBalances, kSumOfBalances, kSumOfBalances, kSumOfBalances,
                                kEnterTenant,   kEnterTenant,   kEnterTenant,   kLogIn};
  return kQueries.at(below(kQueries.size()));
}

}  // namespace

struct Customers::Call {
  Checker::CallId id = 0;
  Options options;
  bool blocks = false;
  /// Its queries share a transaction.
  bool isOneTransaction = false;
  /// Says why a read must see the write before it, or nothing if it need not after all.
  std::function<const char*()> whyFresh = [] { return "has a token"; };
};

Customers::Customers(std::string cluster, Application& application, Checker& checker,
                     History& history, Bug bug)
    : cluster_{std::move(cluster)},
      application_{application},
      checker_{checker},
      history_{history},
      bug_{bug} {
  for (const Teller teller : {Teller::plain, Teller::exact}) {
    auto* const db = teller == Teller::plain ? &application.plain() : &application.exact();
    employ([this, db, teller] { return transferAndReadBack(*db, teller); });
    for (int i = 0; i < 2; ++i) employ([this, db] { return readInAnyWay(*db); });
  }
  employ([this] { return transferNested(); });
  threads_.push_back(spawn([this] {
    for (; !leaving_; pause(kBurstGap)) offerBurst();
    while (inFlight_ > 0) pause(kBurstGap);
  }));
}

void Customers::employ(std::function<bool()> job) {
  const std::size_t number = succeeded_.size();
  succeeded_.push_back(false);
  threads_.push_back(spawn([this, number, job = std::move(job)] {
    for (; !leaving_; pause(upTo(kLongestThought))) {
      if (job()) succeeded_[number] = true;
    }
  }));
}

void Customers::startCounting() {
  succeeded_.assign(succeeded_.size(), false);
  countingSince_ = now();
  offered_ = served_ = 0;
}

bool Customers::areServed() const {
  return std::ranges::count(succeeded_, false) == 0 && offered_ > 0 &&
         20 * served_ >= 19 * offered_;
}

void Customers::leave() {
  leaving_ = true;
  for (std::thread& thread : std::exchange(threads_, {})) join(thread);
}

std::shared_ptr<Customers::Call> Customers::newCall(const std::string& way, bool mustBeQuick) {
  // A call that times out sooner is never hedged, and is judged by its deadline alone.
  constexpr milliseconds kEarliestHedge{25};
  const std::size_t percent = below(100);
  const nanoseconds timeout = percent < 10 ? upTo(milliseconds{40}) : BankRecord::kTimeout;
  const bool isEventual = mustBeQuick && below(2) == 0;
  auto call = std::make_shared<Call>();
  call->blocks = !way.starts_with("an open") && (way.starts_with("a nest") || below(2) == 0);
  call->id =
      checker_.begin({fmt::format("{}, {}, timeout {}", way,
                                  call->blocks ? "blocking" : "asynchronous", textOf(timeout)),
                      timeout, mustBeQuick && timeout > kEarliestHedge, !isEventual});
  if (isEventual) call->options.consistency = Consistency::eventual;
  call->options.target = cluster_;
  if (below(4) == 0) call->options.settings = {{"tenant", call->id}};
  call->options.timeout = timeout + seconds{bug_ == Bug::sendsLate ? 1 : 0};
  if (percent >= 95) {
    std::stop_source stop;
    call->options.stop = stop.get_token();
    at(now() + upTo(milliseconds{percent == 99 ? 200 : 2}),
       [stop, &checker = checker_, id = call->id]() mutable {
         checker.stopped(id);
         stop.request_stop();
       });
  }
  return call;
}

template <class Work, class Check>
std::exception_ptr Customers::make(HighAvailableDataSource& db, bool isWrite, const Work& work,
                                   const Call& call, Check check) {
  if (call.blocks) {
    try {
      check(isWrite ? db.write(work, call.options) : db.read(work, call.options));
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }
  std::optional<std::exception_ptr> end;
  const auto done = [&](const std::exception_ptr& error, auto result) {
    if (result) check(*result);
    end = error;
    wakeAll(&end);
  };
  isWrite ? db.startWrite(work, call.options, done) : db.startRead(work, call.options, done);
  while (!end) block(&end);
  return *end;
}

// Writes

BankRecord::Outcome Customers::outcomeOf(const Call& call, Teller teller,
                                         const std::exception_ptr& error) {
  const bool excused = checker_.end(call.id, messageOf(error));
  if (!error) return {.teller = teller};
  return {isA<OutcomeUnknown>(error) ? Told::unknown : Told::failed, teller,
          fmt::format("call {}: {}, in {}", call.id, messageOf(error), checker_.round().name),
          excused};
}

bool Customers::transferAndReadBack(HighAvailableDataSource& db, Teller teller) {
  const int transfer = ++lastTransfer_;
  const bool isList = below(2) == 0;
  const auto write =
      newCall(fmt::format("transfer {} as a {}", transfer, isList ? "list" : "function"), false);
  WriteToken token;
  const std::size_t proof = below(3);
  if (proof == 0) write->options.token = &token;
  const auto work = [transfer](Connection& connection) {
    BankRecord::move(connection, transfer);
    return transfer;
  };
  const auto ignore = [](const auto& /*result*/) {};
  const std::exception_ptr error =
      isList ? make(db, true, BankRecord::stepsOf(transfer), *write, ignore)
             : make(db, true, work, *write, ignore);
  record_.record(transfer, outcomeOf(*write, teller, error));
  if (error) return false;

  constexpr std::array kReads{"reads with a token", "reads of own writes", "reads of the latest"};
  const auto read = newCall(std::string{"one of the "} + kReads.at(proof), false);
  history_.count(kReads.at(proof));
  HighAvailableDataSource& other =
      &db == &application_.plain() ? application_.exact() : application_.plain();
  HighAvailableDataSource& reader = proof == 1 ? db : other;
  if (proof == 0) read->options.after = &token;
  if (proof == 1) {
    read->whyFresh = [&, before = db.status().readsUnproven] {
      const bool counted = db.status().readsUnproven > before && checker_.primaryMayBeAway();
      return counted ? nullptr : "follows its own write";
    };
  } else if (proof == 2) {
    read->options.consistency = Consistency::latest;
    // No client can tell that a primary has been deposed until it is fenced.
    read->whyFresh = [unfenced = application_.cluster(cluster_).hasUnfencedPrimary()] {
      return unfenced ? nullptr : "asks for the latest";
    };
  }
  const std::vector<Sql> queries(1 + below(3), Sql{kCountTransfer, read->id, transfer});
  return below(2) == 0 ? readByValue(reader, *read, queries)
                       : readByFunction(reader, *read, queries, false);
}

bool Customers::transferNested() {
  HighAvailableDataSource& db = application_.exact();
  const int inner = ++lastTransfer_;
  const int outer = ++lastTransfer_;
  const auto call = newCall(fmt::format("a nest of transfer {} in {}", inner, outer), false);
  bool innerDone = false;
  // The inner write comes first, or it would wait for the outer one's locks.
  const auto work = [&](Connection& connection) {
    db.write(BankRecord::stepsOf(inner), {.target = cluster_, .timeout = BankRecord::kTimeout});
    innerDone = true;
    BankRecord::move(connection, outer);
    return outer;
  };
  const std::exception_ptr error = make(db, true, work, *call, [](int /*result*/) {});
  if (innerDone && (isA<ConnectionLost>(error) || isA<Timeout>(error) || isA<Unavailable>(error) ||
                    isA<Cancelled>(error))) {
    checker_.report("an error denied a nested write that had committed: " + messageOf(error));
  }
  BankRecord::Outcome outcome = outcomeOf(*call, Teller::exact, error);
  record_.record(inner, innerDone ? BankRecord::Outcome{.teller = Teller::exact} : outcome);
  outcome.enclosing = innerDone || outcome.told == Told::unknown;
  record_.record(outer, outcome);
  return !error;
}

// Reads

bool Customers::readInAnyWay(HighAvailableDataSource& db) {
  enum Way { value, list, function, stream, transaction };
  constexpr std::array kNames{"an Sql", "a list", "a function", "a stream", "a transaction"};
  const auto way = static_cast<Way>(below(kNames.size()));
  std::vector<const char*> texts(way == value ? 1 : 3);
  std::ranges::generate(texts, anyQuery);
  const auto call = newCall(kNames.at(way), way <= function);
  if (way == transaction) call->options.isolation = Isolation::repeatableRead;
  call->isOneTransaction = way == transaction || way == list;
  std::vector<Sql> queries;
  queries.reserve(texts.size());
  for (const char* text : texts) queries.emplace_back(text, call->id);
  return way <= list ? readByValue(db, *call, queries)
                     : readByFunction(db, *call, queries, way == stream);
}

bool Customers::readByValue(HighAvailableDataSource& db, const Call& call,
                            const std::vector<Sql>& queries) {
  const auto checkList = [&](const std::vector<ResultSet>& results) {
    std::vector<Row> rows;
    rows.reserve(results.size());
    for (const ResultSet& result : results) rows.push_back(result[0]);
    checkRows(call, queries, rows);
  };
  const auto checkOne = [&](const ResultSet& result) { checkList({result}); };
  return endRead(call, queries.size() == 1 ? make(db, false, queries.front(), call, checkOne)
                                           : make(db, false, queries, call, checkList));
}

bool Customers::readByFunction(HighAvailableDataSource& db, const Call& call,
                               const std::vector<Sql>& queries, bool streams) {
  // Each run is checked as it goes, since the work may act on a row before it fails.
  const auto work = [&](Connection& connection) {
    std::vector<Row> rows;
    for (const Sql& query : queries) {
      if (streams) {
        Stream stream = connection.stream(query.text(), query.arguments());
        rows.push_back(*stream.next());
        // Every other stream is dropped before its end.
        if (below(2) == 0) stream.next();
      } else {
        rows.push_back(connection.query(query)[0]);
      }
      checkRows(call, queries, rows);
    }
    return rows.size();
  };
  return endRead(call, make(db, false, work, call, [](std::size_t /*rows*/) {}));
}

void Customers::offerBurst() {
  HighAvailableDataSource& db = below(2) == 0 ? application_.plain() : application_.exact();
  for (int i = 0; i < kReadsInBurst; ++i) {
    const auto call = newCall("an open loop's Sql", true);
    const Sql query{anyQuery(), call->id};
    const bool counts =
        call->options.timeout >= BankRecord::kTimeout && !call->options.stop.stop_possible();
    offered_ += counts ? 1 : 0;
    ++inFlight_;
    const auto done = [this, call, query, counts, since = now()](const std::exception_ptr& error,
                                                                 std::optional<ResultSet> result) {
      if (result) checkRows(*call, {query}, {(*result)[0]});
      served_ += endRead(*call, error) && counts && since > countingSince_ ? 1 : 0;
      --inFlight_;
    };
    db.startRead(query, call->options, done);
  }
}

void Customers::checkRows(const Call& call, const std::vector<Sql>& queries,
                          const std::vector<Row>& rows) {
  bool hasTenant = !call.options.settings.empty();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto [number, server, tenant] = rows[i].as<std::tuple<int, std::string, int>>();
    const std::string_view text = queries[i].text();
    const auto report = [&, name = server](const std::string& what) {
      checker_.report(fmt::format("call {} {} {}", call.id, what, name));
    };
    if (const char* why = text == kCountTransfer && number == 0 ? call.whyFresh() : nullptr)
      report(std::string{why} + " and was stale on");
    if (text != kCountTransfer && number != 0) report("saw balances that do not add up on");
    if (!server.starts_with(cluster_)) report("strayed to");
    if (server != rows[0].get<std::string>(1)) report("mixed another server's data with that of");
    checker_.sawTenant(call.id, tenant, hasTenant);
    hasTenant = hasTenant || text == kLogIn || (text == kEnterTenant && call.isOneTransaction);
  }
}

bool Customers::endRead(const Call& call, const std::exception_ptr& error) {
  if (!checker_.end(call.id, messageOf(error))) {
    checker_.report(fmt::format("call {} failed without a cause: {}", call.id, messageOf(error)));
  }
  history_.count(error ? "reads that failed" : "reads");
  return !error;
}

}  // namespace hads::test::sim
