#include "common/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "support/temp_dir.hpp"

namespace hads::bench {

std::string show(double figure, Unit unit) {
  const double value = figure / unit.size;
  if (value >= 100 || value == std::round(value)) return fmt::format("{:.0f}{}", value, unit.name);
  return fmt::format("{:.{}f}{}", value, value >= 10 ? 1 : 2, unit.name);
}

std::string_view verdict(bool met) { return met ? "met" : "**missed**"; }

void printHeading(std::string_view title, std::string_view explanation) {
  fmt::print("\n## {}\n\n{}\n", title, explanation);
}

void beginComparisons() {
  fmt::print("\n| Work | hads | Beside | Its figure | Ratio | Target | |\n");
  fmt::print("|---|---:|---|---:|---|---|---|\n");
}

void compare(std::string_view work, double ours, std::string_view other, double theirs, Unit unit,
             Target target) {
  const bool asSpeed = target.kind == Target::Kind::timesAsFast;
  const double ratio = std::round(100 * (asSpeed ? theirs / ours : ours / theirs)) / 100;
  fmt::print("| {} | {} | {} | {} | {:.2f}×{} |", work, show(ours, unit), other, show(theirs, unit),
             ratio, asSpeed ? " as fast" : "");
  if (target.factor == 0) {
    fmt::print(" | |\n");
  } else {
    fmt::print(" at {} {}× | {} |\n", asSpeed ? "least" : "most", target.factor,
               verdict(asSpeed ? ratio >= target.factor : ratio <= target.factor));
  }
}

void beginLimits() { fmt::print("\n| Measure | hads | Target | |\n|---|---:|---|---|\n"); }

void limit(std::string_view what, double figure, double most, Unit unit) {
  fmt::print("| {} | {} | {} | {} |\n", what, show(figure, unit),
             most == 0 ? "none" : "at most " + show(most, unit), verdict(figure <= most));
}

void atLeast(std::string_view what, double figure, double least, Unit unit) {
  fmt::print("| {} | {} | at least {} | {} |\n", what, show(figure, unit), show(least, unit),
             verdict(figure >= least));
}

void exactly(std::string_view what, int count, int expected) {
  fmt::print("| {} | {} | {} | {} |\n", what, count, expected, verdict(count == expected));
}

void figure(std::string_view what, double value, Unit unit) {
  fmt::print("| {} | {} | | |\n", what, show(value, unit));
}

void writeChart(std::string_view name, std::string_view title, const std::vector<Bar>& bars,
                Unit unit) {
  const char* const folder = secure_getenv("HADS_BENCH_CHARTS");
  if (folder == nullptr) return;
  double longest = 0;
  for (const Bar& bar : bars) longest = std::max(longest, bar.value);

  std::string body = fmt::format(R"(<text x="12" y="24" font-weight="bold">{}</text>)", title);
  std::string_view group;
  int y = 16;
  for (const Bar& bar : bars) {
    y += bar.group == group ? 20 : 34;
    if (bar.group != group) body += fmt::format(R"(<text x="12" y="{}">{}</text>)", y, bar.group);
    group = bar.group;
    const double width = 380 * bar.value / longest;
    body += fmt::format(
        "\n"
        R"(<text x="182" y="{0}" text-anchor="end">{1}</text>)"
        R"(<rect x="190" y="{2}" width="{3:.1f}" height="14" fill="{4}"/>)"
        R"(<text x="{5:.1f}" y="{0}">{6}</text>)",
        y, bar.name, y - 12, width, bar.name == "hads" ? "#0969da" : "#afb8c1", width + 196,
        show(bar.value, unit));
  }
  test::writeFile(fmt::format("{}/{}", folder, name),
                  fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" width="650" height="{}" )"
                              R"(font-family="sans-serif" font-size="13" fill="#1f2328">)"
                              R"(<title>{}</title><rect width="100%" height="100%" fill="white"/>)"
                              "\n{}\n</svg>\n",
                              y + 16, title, body));
}

}  // namespace hads::bench
