#include <map>

#include "integration/calls/site.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;

/// Records each span by its path, such as `write/attempt/commit`. A failure adds `!`.
class PathTracer final : public Tracer {
 public:
  static inline thread_local const char* context = "";

  std::unique_ptr<Span> start(const SpanInfo& info, Span* parent) noexcept override {
    const std::string above =
        parent != nullptr ? static_cast<PathSpan*>(parent)->path + "/" : context;
    return std::make_unique<PathSpan>(*this, above + std::string{toString(info.kind)});
  }

  /// The paths that have ended since the last call, in order.
  std::string take() {
    const std::lock_guard lock{mutex_};
    return std::exchange(ended_, {});
  }
  Duration longest(const std::string& path) {
    const std::lock_guard lock{mutex_};
    return longest_[path];
  }

 private:
  struct PathSpan final : Span {
    PathSpan(PathTracer& owner, std::string full) : tracer{owner}, path{std::move(full)} {}
    void end(const Outcome& outcome) noexcept override {
      const std::lock_guard lock{tracer.mutex_};
      tracer.ended_ += path + (outcome.error ? "! " : " ");
      tracer.longest_[path] = std::max(tracer.longest_[path], outcome.elapsed);
    }

    PathTracer& tracer;
    const std::string path;
  };

  std::mutex mutex_;
  std::string ended_;
  std::map<std::string, Duration> longest_;
};

TEST_CASE("a tracer sees the call, each attempt, BEGIN, the statements and COMMIT") {
  for (const ServerKind kind : serverKinds()) {
    CAPTURE(kindName(kind));
    Site site{kind};
    const auto tracer = std::make_shared<PathTracer>();
    site.config.hooks.tracer = tracer;
    HighAvailableDataSource db{site.config};
    const std::string write =
        "write/attempt/begin write/attempt/statement write/attempt/commit write/attempt write ";
    db.write(addToItem(1, 1));
    CHECK(tracer->take() == write);
    db.write([&](Connection& c) {
      c.query(addToItem(1, 1));
      site.relay.delayRoundTrips(50ms);
    });
    site.relay.resume();
    CHECK(tracer->take() == write);
    CHECK(tracer->longest("write/attempt/commit") >= 50ms);

    site.relay.onClientSends("twice", Relay::Fault::cut, Relay::Moment::beforeReply);
    db.read(Sql{"SELECT ?", "twice"});
    CHECK(tracer->take() ==
          "read/attempt/statement! read/attempt! read/attempt/statement read/attempt read ");

    PathTracer::context = "request/";
    auto later = readLater(db, valueOfItem(1));
    PathTracer::context = "";
    later.get();
    CHECK(tracer->take() == "request/read/attempt/statement request/read/attempt request/read ");
  }
}

TEST_CASE("a tracer sees a hedge, and a call inside work") {
  Site site{ServerKind::postgres, 2};
  site.config.nodes.push_back(nodeAt("b", site.server));
  site.config.health = {};
  const auto tracer = std::make_shared<PathTracer>();
  site.config.hooks.tracer = tracer;
  HighAvailableDataSource db{site.config};
  db.write([&](Connection&) { db.read(valueOfItem(1)); });
  CHECK(contains(tracer->take(), "write/attempt/read/attempt/statement "));
  CHECK(eventually([&] {
    db.read(Sql{"SELECT pg_sleep(0.1) AS s" + std::to_string(db.status().hedges)});
    return contains(tracer->take(), "read/attempt/hedge");
  }));
}

}  // namespace
}  // namespace hads::test
