#pragma once

// Binds and reads `nlohmann::json` and `nlohmann::ordered_json` as JSON text. JSON's null is the
// text `null`; SQL's NULL needs a `std::optional`. A `Converter` of the application wins over this.

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <utility>

#include "hads/conversion.hpp"

namespace hads::detail {

template <OneOf<nlohmann::json, nlohmann::ordered_json> Json>
struct DefaultConverter<Json> {
  /// It reads any type, and SQLite keeps the text `7` as a number in a column declared `JSON`.
  using Stored = std::string;

  static Stored toSql(const Json& json) {
    if (json.is_discarded()) failToBind("JSON that failed to parse");
    try {
      return json.dump();
    } catch (const typename Json::type_error&) {
      failToBind("JSON with a string that is not UTF-8");
    }
  }

  static std::optional<Json> fromSql(const Stored& text) {
    Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (json.is_discarded()) return std::nullopt;
    return std::optional<Json>{std::in_place, std::move(json)};
  }
};

}  // namespace hads::detail
