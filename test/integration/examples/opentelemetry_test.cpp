#include <doctest/doctest.h>
#include <opentelemetry/exporters/memory/in_memory_span_exporter_factory.h>
#include <opentelemetry/sdk/trace/simple_processor_factory.h>
#include <opentelemetry/sdk/trace/tracer_provider_factory.h>

#include "examples/opentelemetry_tracer.hpp"
#include "integration/calls/site.hpp"

namespace hads::test {
namespace {

namespace otel = opentelemetry;
using otel::sdk::trace::SpanData;

/// Empty if the span lacks it.
std::string attributeOf(const SpanData& span, const std::string& key) {
  const auto found = span.GetAttributes().find(key);
  return found == span.GetAttributes().end() ? "" : otel::nostd::get<std::string>(found->second);
}

/// A data source whose spans go to the SDK's in-memory exporter.
struct Traced {
  std::shared_ptr<otel::exporter::memory::InMemorySpanData> exported;
  std::unique_ptr<otel::trace::TracerProvider> provider =
      otel::sdk::trace::TracerProviderFactory::Create(
          otel::sdk::trace::SimpleSpanProcessorFactory::Create(
              otel::exporter::memory::InMemorySpanExporterFactory::Create(exported)));
  otel::nostd::shared_ptr<otel::trace::Tracer> tracer = provider->GetTracer("test");
  Site site{ServerKind::postgres};
  HighAvailableDataSource db{tracedConfig()};
  std::vector<std::unique_ptr<SpanData>> spans;

  Config tracedConfig() const {
    Config config = site.config;
    config.hooks.tracer = std::make_shared<example::OpenTelemetryTracer>(tracer, "postgresql");
    return config;
  }

  /// Takes the spans that have ended, and draws them as `parent(child child)`. A failure adds `!`.
  std::string takeTree() {
    spans = exported->GetSpans();
    return childrenOf(nullptr);
  }

  std::string childrenOf(const SpanData* parent) const {
    std::string tree;
    for (const auto& span : spans) {
      if (span->GetParentSpanId() != (parent ? parent->GetSpanId() : otel::trace::SpanId{}))
        continue;
      if (parent != nullptr) CHECK(span->GetTraceId() == parent->GetTraceId());
      tree += (tree.empty() ? "" : " ") + std::string{span->GetName()};
      if (span->GetStatus() == otel::trace::StatusCode::kError) tree += "!";
      if (const std::string below = childrenOf(span.get()); !below.empty())
        tree += "(" + below + ")";
    }
    return tree;
  }

  /// The first of that name to have ended.
  const SpanData& named(const char* name) const {
    const auto found =
        std::ranges::find_if(spans, [name](const auto& span) { return span->GetName() == name; });
    REQUIRE(found != spans.end());
    return **found;
  }
};

TEST_CASE_FIXTURE(Traced, "OpenTelemetry gets a write's steps, with the conventions' attributes") {
  const std::int64_t line = std::source_location::current().line() + 1;
  db.write(Sql{"UPDATE items SET n = $1 WHERE 'secret' <> $2", 1, "secret"});
  REQUIRE(takeTree() == "hads.write(hads.attempt(BEGIN UPDATE COMMIT))");

  const SpanData& call = named("hads.write");
  CHECK(call.GetSpanKind() == otel::trace::SpanKind::kInternal);
  CHECK(attributeOf(call, "code.file.path").ends_with("opentelemetry_test.cpp"));
  CHECK(otel::nostd::get<std::int64_t>(call.GetAttributes().at("code.line.number")) == line);

  const SpanData& update = named("UPDATE");
  CHECK(update.GetSpanKind() == otel::trace::SpanKind::kClient);
  CHECK(attributeOf(update, "db.system.name") == "postgresql");
  CHECK(attributeOf(update, "db.query.summary") == "UPDATE");
  CHECK(attributeOf(update, "db.query.text").starts_with("UPDATE items SET n = $1 WHERE "));
  CHECK_FALSE(contains(attributeOf(update, "db.query.text"), "secret"));
  CHECK(attributeOf(update, "hads.node") == "a");
  CHECK(attributeOf(update, "error.type").empty());
  CHECK(attributeOf(named("COMMIT"), "db.operation.name") == "COMMIT");
}

TEST_CASE_FIXTURE(Traced, "OpenTelemetry gets each attempt, and why one failed") {
  site.relay.onClientSends("UPDATE", Relay::Fault::cut, Relay::Moment::beforeForwarding);
  db.write([](Connection& c) {
    c.query(valueOfItem(1));
    c.query(addToItem(1, 1));
  });
  REQUIRE(takeTree() ==
          "hads.write(hads.attempt!(BEGIN SELECT UPDATE!) "
          "hads.attempt(BEGIN SELECT UPDATE COMMIT))");
  CHECK(attributeOf(named("UPDATE"), "error.type") == "hads::ConnectionLost");

  CHECK_THROWS_AS(db.read(Sql{"SELECT 1 / 0"}), SqlError);
  REQUIRE(takeTree() == "hads.read!(hads.attempt!(SELECT!))");
  CHECK(attributeOf(named("SELECT"), "db.response.status_code") == "22012");
  CHECK(attributeOf(named("hads.read"), "error.type") == "22012");
}

TEST_CASE_FIXTURE(Traced, "OpenTelemetry gets an asynchronous call under its caller's span") {
  const auto inSpan = [this](const char* name, const auto& start) {
    const auto span = tracer->StartSpan(name);
    const otel::trace::Scope active{span};
    return start();
  };
  // The only connection is taken, so both callers' spans have ended before either call runs.
  Connection taken = db.getConnection();
  auto read = inSpan("first", [this] { return readLater(db, valueOfItem(1)); });
  auto write = inSpan("second", [this] { return writeLater(db, addToItem(2, 1)); });
  taken.close();
  CHECK(numberIn(read.get()) == 10);
  CHECK(write.get().affected() == 1);
  CHECK(takeTree() ==
        "first(hads.read(hads.attempt(SELECT))) "
        "second(hads.write(hads.attempt(BEGIN UPDATE COMMIT)))");
}

}  // namespace
}  // namespace hads::test
