// Loads and faults under which calls could stall or collapse, each on default settings.

#include <doctest/doctest.h>

#include "simulation/runs.hpp"
#include "simulation/stage.hpp"
#include "support/contains.hpp"

// They make millions of calls, which would take AddressSanitizer over ten minutes.
#ifndef HADS_TEST_ADDRESS_SANITIZER

namespace hads::test::sim {
namespace {

/// Plays the scenario with each driver that pipelines, from two seeds.
void play(const std::function<void(Stage&)>& scenario) {
  std::vector<Run> runs;
  for (unsigned seed = 1; seed <= 4; ++seed) {
    runs.push_back({seed, [seed, &scenario](History& history) {
                      Stage stage{history,
                                  seed % 2 == 0 ? Pipelining::likeMysql : Pipelining::likePostgres};
                      scenario(stage);
                    }});
  }
  for (const Findings& findings : simulate(runs)) CHECK(findings.problems == "");
}

/// Runs `fault` shortly after the measurement has begun.
Load::Tally measureDuring(Load& load, nanoseconds length, const std::function<void()>& fault) {
  at(now() + milliseconds{10}, fault);
  return load.measure(length);
}

std::function<void()> readingByFunction(HighAvailableDataSource& db, const Sql& read,
                                        const Options& options = {}) {
  return [&db, read, options] { db.read([&](Connection& c) { c.query(read); }, options); };
}

TEST_CASE("asynchronous reads with a timeout come back after a burst in which their sessions end") {
  play([](Stage& stage) {
    Load reads{
        400, starting(stage.open(1), readTaking(milliseconds{10}), {.timeout = milliseconds{500}})};
    pause(seconds{1});
    reads.setRate(1600);
    pause(milliseconds{1500});
    stage.cluster().endPooledSessions(0);
    pause(milliseconds{1500});
    reads.setRate(400);
    pause(seconds{1});
    stage.atLeast("reads a second", reads.measure(seconds{1}).rate(), 380);
  });
}

TEST_CASE("asynchronous reads with a timeout come back after a restart") {
  play([](Stage& stage) {
    Load reads{
        520, starting(stage.open(1), readTaking(milliseconds{10}), {.timeout = milliseconds{500}})};
    pause(seconds{1});
    stage.cluster().crash(0);
    pause(seconds{6});
    stage.cluster().start(0);
    pause(seconds{1});
    stage.atLeast("reads a second", reads.measure(seconds{1}).rate(), 494);
  });
}

TEST_CASE("asynchronous reads do not wait for a connect to a replica that has frozen") {
  play([](Stage& stage) {
    Load reads{1000, starting(stage.open(3), pointRead())};
    pause(seconds{1});
    const auto freeze = [&] { stage.cluster().set(1, &Ailments::frozen, true); };
    stage.allQuick("reads", measureDuring(reads, seconds{2}, freeze), milliseconds{100});
  });
}

TEST_CASE("changes to the routes do not prolong the wait for a connect to a frozen replica") {
  play([](Stage& stage) {
    struct First final : DataSourceSelector {
      std::size_t select(const Candidates& /*candidates*/) override { return 0; }
    };
    HighAvailableDataSource& db = stage.open(3);
    db.setSelector(std::make_shared<First>());
    stage.cluster().set(1, &Ailments::frozen, true);
    Load reads{4, milliseconds{1}, readingByFunction(db, pointRead())};
    for (int change = 0; change < 4; ++change) {
      pause(milliseconds{1});
      db.drain("east0");
      pause(milliseconds{1});
      db.resume("east0");
    }
    stage.allQuick("reads", reads.measure(seconds{1}), milliseconds{100});
  });
}

TEST_CASE("two slow runs a second do not keep quick reads of the same text from their groups") {
  play([](Stage& stage) {
    HighAvailableDataSource& db = stage.open(1);
    db.read(readTaking({}));
    Load quick{50'000, starting(db, readTaking({}))};
    pause(milliseconds{100});
    const Load slow{2, starting(db, readTaking(milliseconds{50}))};
    const Load::Tally tally = quick.measure(milliseconds{1600});
    stage.atLeast("reads a second", tally.rate(), 48'000);
    stage.atMost("median in milliseconds", static_cast<double>(tally.median() / milliseconds{1}),
                 5);
  });
}

TEST_CASE("reads go on while commits wait for a dead standby, with or without a timeout") {
  for (const std::optional<Duration> timeout : {std::optional<Duration>{}, {seconds{1}}}) {
    play([timeout](Stage& stage) {
      HighAvailableDataSource& db = stage.open(2);
      const Load writes{12, milliseconds{5}, [&] { db.write(anyWrite(), {.timeout = timeout}); }};
      Load reads{4, milliseconds{5}, readingByFunction(db, pointRead())};
      Load later{200, starting(db, pointRead())};
      pause(seconds{1});
      const auto kill = [&] {
        stage.cluster().crash(1);
        stage.cluster().crash(2);
      };
      stage.allQuick("blocking reads", measureDuring(reads, seconds{10}, kill), milliseconds{100});
      stage.allQuick("asynchronous reads", later.measure(seconds{10}), milliseconds{100});
      // The pool, its overflow, the probe and the question about a commit. For a while, the
      // probe has one more, as have the read index and each statement that is being cancelled.
      stage.atMost("sessions", stage.cluster().sessionsOn(0), 8 + 2 + 2);
      stage.atMost("most sessions", stage.cluster().mostSessionsOn(0),
                   8 + 2 + 4 + (timeout ? 8 : 0));
      stage.cluster().start(1);
    });
  }
}

TEST_CASE("writes go on while all reads have fallen back on the primary") {
  play([](Stage& stage) {
    HighAvailableDataSource& db = stage.open(2);
    Load writes{2, milliseconds{5}, [&] { db.write(anyWrite()); }};
    const Load reads{200, {}, readingByFunction(db, readTaking(milliseconds{15}))};
    pause(seconds{1});
    const auto kill = [&] { stage.cluster().crash(1); };
    stage.allQuick("writes", measureDuring(writes, seconds{5}, kill), milliseconds{100});
  });
}

TEST_CASE("a read that meets a second locked replica tries the third") {
  for (const Isolation isolation : {Isolation::serverDefault, Isolation::repeatableRead}) {
    play([isolation](Stage& stage) {
      HighAvailableDataSource& db = stage.open(4);
      Load reads{8, milliseconds{5}, readingByFunction(db, pointRead(), {.isolation = isolation})};
      pause(seconds{1});
      const auto lockTwo = [&](bool locked) {
        for (const std::size_t server : {1, 2})
          stage.cluster().set(server, &Ailments::tablesLocked, locked);
      };
      at(now() + seconds{5}, [&] { lockTwo(false); });
      stage.allQuick("reads", measureDuring(reads, seconds{6}, [&] { lockTwo(true); }),
                     milliseconds{150});
    });
  }
}

TEST_CASE("a copy that was only late still answers when the next copy is stuck") {
  play([](Stage& stage) {
    HighAvailableDataSource& db = stage.open(4);
    // So few that the budget for hedges lasts.
    Load reads{4, milliseconds{5}, readingByFunction(db, pointRead())};
    pause(seconds{1});
    const auto lockAll = [&] {
      for (const std::size_t server : {1, 2, 3}) {
        stage.cluster().set(server, &Ailments::tablesLocked, true);
        at(now() + milliseconds{server == 3 ? 90 : 2000},
           [&, server] { stage.cluster().set(server, &Ailments::tablesLocked, false); });
      }
    };
    stage.allQuick("reads", measureDuring(reads, seconds{3}, lockAll), milliseconds{200});
  });
}

TEST_CASE("streams and transactions leave a locked replica") {
  for (const bool streams : {true, false}) {
    play([streams](Stage& stage) {
      HighAvailableDataSource& db = stage.open(3);
      const auto stream = [&] {
        db.read([](Connection& c) { c.stream(kSumOfBalances, 0).close(); });
      };
      Load reads{
          4, milliseconds{5},
          streams ? stream
                  : readingByFunction(db, pointRead(), {.isolation = Isolation::repeatableRead})};
      const double healthy = reads.measure(seconds{1}).rate();
      stage.cluster().set(1, &Ailments::tablesLocked, true);
      stage.allQuick("first reads", reads.measure(milliseconds{500}), milliseconds{100});
      stage.atLeast("outliers", db.status().nodes[1].outlier ? 1 : 0, 1);
      stage.atLeast("share of the healthy rate", reads.measure(seconds{8}).rate() / healthy, 0.8);
      stage.cluster().set(1, &Ailments::tablesLocked, false);
    });
  }
}

/// A write whose work makes a call, and so on down to a read.
void nest(HighAvailableDataSource& db, int depth) {
  if (depth == 1) {
    db.read(pointRead());
    return;
  }
  db.write([&](Connection& c) {
    c.query(pointRead());
    nest(db, depth - 1);
  });
}

TEST_CASE("nested calls finish, however few connections they share") {
  for (const int size : {2, 8}) {
    play([size](Stage& stage) {
      HighAvailableDataSource& db = stage.open(1, {.maxActive = size});
      for (const int depth : {2, 3}) {
        Load calls{12, {}, [&] { nest(db, depth); }};
        stage.allQuick("calls", calls.measure(seconds{2}), milliseconds{1000});
      }
    });
  }
}

TEST_CASE("a nested call that can never get a connection fails soon, and says why") {
  play([](Stage& stage) {
    const auto millisecondsToFail = [](HighAvailableDataSource& db, int depth) {
      const TimePoint started = now();
      try {
        nest(db, depth);
      } catch (const Unavailable& error) {
        if (contains(error.what(), "nested"))
          return static_cast<double>((now() - started) / milliseconds{1});
      }
      return 1e9;
    };
    stage.atMost("milliseconds with a pool of one",
                 millisecondsToFail(stage.open(1, {.maxActive = 1}), 2), 30);
    HighAvailableDataSource& db = stage.open(1, {.maxActive = 2});
    Load deep{12, milliseconds{1}, [&] { millisecondsToFail(db, 4); }};
    const Load::Tally tally = deep.measure(seconds{8});
    stage.atLeast("deep calls that ended", static_cast<double>(tally.times.size()), 6);
  });
}

TEST_CASE("a function that is slow to send its first statement is not its own slow twin") {
  play([](Stage& stage) {
    HighAvailableDataSource& db = stage.open(1);
    const Load reports{20, {}, readingByFunction(db, readTaking(seconds{2}))};
    pause(seconds{3});
    Load late{1, milliseconds{50}, [&] {
                db.read([](Connection& connection) {
                  pause(milliseconds{30});
                  connection.query(pointRead());
                });
              }};
    stage.allQuick("reads", late.measure(seconds{4}), milliseconds{200});
  });
}

TEST_CASE("point reads keep their rate beside slow reports, in each way of calling") {
  for (const bool asValues : {false, true}) {
    play([asValues](Stage& stage) {
      HighAvailableDataSource& db = stage.open(1);
      const auto reading = [&](const Sql& read) -> std::function<void()> {
        if (asValues) return [&db, read] { db.read(read); };
        return readingByFunction(db, read);
      };
      Load points{4, milliseconds{2}, reading(pointRead())};
      Load later{200, starting(db, pointRead())};
      const double healthy = points.measure(seconds{1}).rate();
      const Load reports{20, {}, reading(readTaking(seconds{2}))};
      stage.atLeast("share of the healthy rate", points.measure(seconds{6}).rate() / healthy, 0.8);
      stage.allQuick("asynchronous reads", later.measure(seconds{3}), milliseconds{100});
    });
  }
}

TEST_CASE("a fleet gives back the connections of a backlog, so that a new process gets some") {
  play([](Stage& stage) {
    stage.cluster().connectionLimit = 100;
    std::deque<Load> fleet;
    for (int process = 0; process < 24; ++process) {
      fleet.emplace_back(8, milliseconds{400}, [&db = stage.open(1)] { db.write(anyWrite()); });
    }
    pause(seconds{1});
    stage.cluster().crash(0);
    pause(seconds{2});
    stage.cluster().start(0);
    pause(seconds{11});
    stage.atMost("sessions", stage.cluster().sessionsOn(0), 80);
    Load newcomer{1, milliseconds{10},
                  [&db = stage.open(1)] { db.write(anyWrite(), {.timeout = seconds{1}}); }};
    stage.allQuick("new process's writes", newcomer.measure(seconds{1}), milliseconds{100});
  });
}

TEST_CASE("blocking reads of an Sql are served in turn") {
  play([](Stage& stage) {
    HighAvailableDataSource& db = stage.open(1, {.maxActive = 16});
    Load reads{100, {}, [&] { db.read(readTaking(milliseconds{20})); }};
    pause(seconds{1});
    const Load::Tally tally = reads.measure(seconds{3});
    stage.atMost("slowest read over the median", 1.0 * tally.slowest() / tally.median(), 2);
  });
}

TEST_CASE("reads on replicas go on while asynchronous writes wait for a new primary") {
  play([](Stage& stage) {
    HighAvailableDataSource& db = stage.open(3);
    const Load writes{300, [&](Load::Done done) {
                        db.startWrite([](Connection& c) { c.query(anyWrite()); }, {},
                                      [done = std::move(done)](const std::exception_ptr& error) {
                                        done(!error);
                                      });
                      }};
    Load reads{300, starting(db, pointRead())};
    pause(seconds{1});
    stage.allQuick("reads", measureDuring(reads, seconds{3}, [&] { stage.cluster().crash(0); }),
                   milliseconds{100});
    stage.cluster().start(0);
  });
}

TEST_CASE("without a primary, reads leave a replica that is furthest ahead but has no connection") {
  play([](Stage& stage) {
    HighAvailableDataSource& db = stage.open(3, {.maxActive = 1});
    for (const std::size_t server : {2, 1}) {
      stage.cluster().set(server, &Ailments::lagging, true);
      db.write(anyWrite());
    }
    stage.cluster().crash(0);
    pause(seconds{1});
    // Each call finds the connection free when it asks, and taken when it comes back.
    const Load hog{1, milliseconds{2}, [&] {
                     const Connection held = db.getConnection({.target = "east1"});
                     pause(milliseconds{500});
                   }};
    const auto check = [&](const std::string& what, Load&& reads) {
      stage.allQuick(what, reads.measure(seconds{3}), milliseconds{100});
    };
    check("functions", {8, {}, readingByFunction(db, pointRead())});
    check("statements", {8, {}, [&] { db.read(pointRead()); }});
    check("borrows",
          {8, {}, [&] { db.getConnection({.access = Access::read}).query(pointRead()); }});
    check("asynchronous reads", {500, starting(db, pointRead())});
    stage.cluster().start(0);
  });
}

}  // namespace
}  // namespace hads::test::sim

#endif
