#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hads::bench {

/// What hads' figure should be, beside another's. Lower figures are always better.
struct Target {
  enum class Kind { timesAsFast, atMostTimes };

  Kind kind = Kind::atMostTimes;
  /// Zero for a ratio that is only shown.
  double factor = 0;
};

constexpr Target timesAsFast(double factor) { return {Target::Kind::timesAsFast, factor}; }
constexpr Target atMostTimes(double factor) { return {Target::Kind::atMostTimes, factor}; }

/// What a figure is shown in. Times are given in nanoseconds, and sizes in bytes.
struct Unit {
  std::string_view name;
  double size = 1;
};

inline constexpr Unit kCount{"", 1};
inline constexpr Unit kPercent{"%", 0.01};
inline constexpr Unit kNanoseconds{" ns", 1};
inline constexpr Unit kMicroseconds{" µs", 1e3};
inline constexpr Unit kMilliseconds{" ms", 1e6};
inline constexpr Unit kMebibytes{" MiB", 1024 * 1024};

std::string show(double figure, Unit unit);
std::string_view verdict(bool met);

void printHeading(std::string_view title, std::string_view explanation);

/// A table of ratios. They are judged as they are shown, to two decimals.
void beginComparisons();
void compare(std::string_view work, double ours, std::string_view other, double theirs, Unit unit,
             Target target = {});

/// A table of figures that have a limit of their own.
void beginLimits();
void limit(std::string_view what, double figure, double most, Unit unit);
void atLeast(std::string_view what, double figure, double least, Unit unit);
void exactly(std::string_view what, int count, int expected);
/// A row of that table without a target.
void figure(std::string_view what, double value, Unit unit);

struct Bar {
  std::string group;
  std::string name;
  double value = 0;
};

/// Writes `name` into the folder HADS_BENCH_CHARTS, if that is set.
void writeChart(std::string_view name, std::string_view title, const std::vector<Bar>& bars,
                Unit unit);

}  // namespace hads::bench
