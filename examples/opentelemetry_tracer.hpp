// A `hads::Tracer` that makes OpenTelemetry spans, with the attributes of the semantic conventions
// for databases. It needs only opentelemetry-cpp's API. Copy it into a program that sets up an SDK:
//
//     config.hooks.tracer =
//         std::make_shared<example::OpenTelemetryTracer>(provider->GetTracer("hads"),
//         "postgresql");
//
// A call becomes a child of the span that is active where it starts, even if it is asynchronous.
// This is a write that ran again after a failover:
//
//     hads.write
//       hads.attempt   BEGIN, UPDATE (failed)
//       hads.attempt   BEGIN, UPDATE, COMMIT
//
// To run it against the SDK: scripts/test --newest-libraries examples_opentelemetry

#pragma once

#include <opentelemetry/semconv/code_attributes.h>
#include <opentelemetry/semconv/db_attributes.h>
#include <opentelemetry/semconv/error_attributes.h>
#include <opentelemetry/trace/span.h>
#include <opentelemetry/trace/span_startoptions.h>
#include <opentelemetry/trace/tracer.h>

#include <algorithm>
#include <cstdint>
#include <exception>
#include <hads/error.hpp>
#include <hads/tracer.hpp>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace example {

namespace otel = opentelemetry;

/// No span holds an argument, a string literal or an error's message, since those may be secret.
/// Safe from any thread.
class OpenTelemetryTracer final : public hads::Tracer {
 public:
  /// `system` is the value of `db.system.name`: `postgresql`, `mysql`, `mariadb` or `sqlite`.
  OpenTelemetryTracer(otel::nostd::shared_ptr<otel::trace::Tracer> tracer, std::string system)
      : tracer_{std::move(tracer)}, system_{std::move(system)} {}

  std::unique_ptr<hads::Span> start(const hads::SpanInfo& info,
                                    hads::Span* parent) noexcept override {
    using enum hads::SpanKind;
    const bool isCall = info.kind == read || info.kind == write;
    const bool isRequest = !isCall && info.kind != attempt;
    const std::string name = nameOf(info);

    otel::trace::StartSpanOptions options;
    options.kind = isRequest ? otel::trace::SpanKind::kClient : otel::trace::SpanKind::kInternal;
    // Without a parent, OpenTelemetry takes this thread's active span, which is the caller's.
    if (parent != nullptr) options.parent = static_cast<Step*>(parent)->context();
    auto span =
        tracer_->StartSpan(name, {{otel::semconv::db::kDbSystemName, system_.c_str()}}, options);

    if (isCall) {
      span->SetAttribute(otel::semconv::code::kCodeFilePath, info.where.file_name());
      span->SetAttribute(otel::semconv::code::kCodeLineNumber, std::int64_t{info.where.line()});
    } else {
      span->SetAttribute("hads.node", viewOf(info.node));
    }
    if (info.kind == statement) {
      span->SetAttribute(otel::semconv::db::kDbQueryText, viewOf(info.redactedSql));
      span->SetAttribute(otel::semconv::db::kDbQuerySummary, viewOf(name));
    } else if (info.kind == begin || info.kind == commit) {
      span->SetAttribute(otel::semconv::db::kDbOperationName, viewOf(name));
    }
    return std::make_unique<Step>(std::move(span));
  }

 private:
  class Step final : public hads::Span {
   public:
    explicit Step(otel::nostd::shared_ptr<otel::trace::Span> span) : span_{std::move(span)} {}

    otel::trace::SpanContext context() const noexcept { return span_->GetContext(); }

    void end(const hads::Outcome& outcome) noexcept override {
      if (outcome.error) {
        const std::string type = describe(outcome.error);
        span_->SetAttribute(otel::semconv::error::kErrorType, viewOf(type));
        span_->SetStatus(otel::trace::StatusCode::kError);
      }
      span_->End();
    }

   private:
    /// Gives the value of `error.type`, and records the server's code if there is one.
    std::string describe(const std::exception_ptr& error) {
      try {
        std::rethrow_exception(error);
      } catch (const hads::SqlError& refusal) {
        // The conventions ask for the error number on MySQL and SQLite, else for the SQLSTATE.
        std::string code =
            refusal.vendorCode() != 0 ? std::to_string(refusal.vendorCode()) : refusal.sqlState();
        if (code.empty()) return "hads::SqlError";
        span_->SetAttribute(otel::semconv::db::kDbResponseStatusCode, viewOf(code));
        return code;
      } catch (const hads::ConnectionLost&) {
        return "hads::ConnectionLost";
      } catch (const hads::Unavailable&) {
        return "hads::Unavailable";
      } catch (const hads::Timeout&) {
        return "hads::Timeout";
      } catch (const hads::Cancelled&) {
        return "hads::Cancelled";
      } catch (const hads::OutcomeUnknown&) {
        return "hads::OutcomeUnknown";
      } catch (...) {
        return otel::semconv::error::ErrorTypeValues::kOther;
      }
    }

    otel::nostd::shared_ptr<otel::trace::Span> span_;
  };

  static otel::nostd::string_view viewOf(std::string_view text) noexcept {
    return {text.data(), text.size()};
  }

  /// Span names must be few, so a statement is named by its first word, such as SELECT.
  std::string summaryOf(std::string_view sql) const {
    const auto isLetter = [](char c) { return (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z'); };
    const auto* const first = std::ranges::find_if(sql, isLetter);
    if (first == sql.end()) return system_;
    return {first, std::find_if_not(first, sql.end(), isLetter)};
  }

  std::string nameOf(const hads::SpanInfo& info) const {
    switch (info.kind) {
      case hads::SpanKind::read:
        return "hads.read";
      case hads::SpanKind::write:
        return "hads.write";
      case hads::SpanKind::attempt:
        return "hads.attempt";
      case hads::SpanKind::hedge:
        return "hads.hedge";
      case hads::SpanKind::begin:
        return "BEGIN";
      case hads::SpanKind::commit:
        return "COMMIT";
      case hads::SpanKind::statement:
        return summaryOf(info.redactedSql);
    }
    return system_;  // a kind from a later release
  }

  otel::nostd::shared_ptr<otel::trace::Tracer> tracer_;
  std::string system_;
};

}  // namespace example
