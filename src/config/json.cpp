#include "config/json.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <istream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/ascii.hpp"

namespace hads::detail {
namespace {

/// Nesting repeats a key in each of its leaves, so a small text could fill the memory.
constexpr std::size_t kMaxFlatKeyBytes = std::size_t{16} << 20;

/// Receives the parser's events. No tree is built.
class Flattener final : public nlohmann::json::json_sax_t {
 public:
  explicit Flattener(std::string_view text) : text_{text}, input_{std::string{text}} {}

  std::vector<Entry> run() {
    nlohmann::json::sax_parse(input_, this, nlohmann::json::input_format_t::json, true, true);
    return std::move(entries_);
  }

  bool null() override { return beginValue(); }
  bool boolean(bool value) override { return add(value ? "true" : "false"); }
  bool number_integer(number_integer_t value) override { return add(std::to_string(value)); }
  bool number_unsigned(number_unsigned_t value) override { return add(std::to_string(value)); }
  bool number_float(number_float_t, const string_t& text) override {
    // The parser has put the locale's decimal mark in.
    std::string number = text;
    std::ranges::replace(number, ',', '.');
    return add(std::move(number));
  }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t&) override { return false; }

  bool start_object(std::size_t) override { return open(false); }
  bool start_array(std::size_t) override { return open(true); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    path_.resize(levels_.back().pathSize);
    if (levels_.size() > 1) path_ += '.';
    path_ += name;
    advanceLine();
    return true;
  }

  bool parse_error(std::size_t, const std::string& token,
                   const nlohmann::json::exception& error) override {
    // The library's message quotes the token, which may be a password.
    std::string_view cause = error.what();
    cause = cause.substr(0, cause.find("; last read"));
    const auto dash = cause.find(" - ");
    cause = dash == std::string_view::npos ? "a number is too large" : cause.substr(dash + 3);
    const bool curlyQuote = token.ends_with('\xE2') && !ascii::contains(cause, "string");
    fail(fmt::format("not valid JSON: {}{}", cause, curlyQuote ? " (a curly quote?)" : ""));
  }

 private:
  struct Level {
    std::size_t pathSize;
    bool array;
    std::size_t elements = 0;
  };

  void advanceLine() {
    const auto read =
        static_cast<std::size_t>(input_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    // The last character read may be the line end after a number.
    for (; counted_ + 1 < read; ++counted_) {
      const char c = text_[counted_];
      if (c == '\n' || (c == '\r' && text_[counted_ + 1] != '\n')) ++line_;
    }
  }

  [[noreturn]] void fail(const std::string& cause) {
    advanceLine();
    throw SyntaxError{line_, cause};
  }

  bool beginValue() {
    if (levels_.empty()) fail("the JSON must be one object, in { and }");
    Level& level = levels_.back();
    if (level.array) {
      path_.resize(level.pathSize);
      path_ += fmt::format("[{}]", level.elements++);
      advanceLine();
    }
    return true;
  }

  bool add(std::string value) {
    beginValue();
    keyBytes_ += path_.size();
    if (entries_.size() == kMaxEntries)
      fail(fmt::format("more than the limit of {} keys", kMaxEntries));
    if (keyBytes_ > kMaxFlatKeyBytes)
      fail("the keys, written out in full, pass the limit of 16 MiB");
    entries_.push_back({.key = path_, .value = std::move(value), .line = line_});
    return true;
  }

  bool open(bool array) {
    if (array || !levels_.empty()) beginValue();
    if (levels_.size() == kMaxJsonDepth)
      fail(fmt::format("nested deeper than the limit of {}", kMaxJsonDepth));
    levels_.push_back({path_.size(), array});
    return true;
  }

  bool close() {
    levels_.pop_back();
    return true;
  }

  std::string_view text_;
  std::istringstream input_;
  std::size_t counted_ = 0;
  int line_ = 1;
  std::string path_;
  std::vector<Level> levels_;
  std::size_t keyBytes_ = 0;
  std::vector<Entry> entries_;
};

}  // namespace

std::vector<Entry> parseJson(std::string_view text) { return Flattener{plainText(text)}.run(); }

bool looksLikeJson(std::string_view text) noexcept {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return ascii::trim(text).starts_with('{');
}

}  // namespace hads::detail
