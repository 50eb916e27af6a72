#include "config/corrections.hpp"

#include <array>
#include <chrono>

namespace hads::detail {
namespace {

using std::chrono::seconds;

bool isOnButBelow(Duration value, Duration least) { return value > Duration{} && value < least; }

std::string replaceIf(bool wrong, const char* value) { return wrong ? value : ""; }
std::string cappedAt(int value, int most) { return value > most ? std::to_string(most) : ""; }

bool shrinks(const PoolConfig& pool) { return pool.minIdle < pool.maxActive; }
bool outlastsConnection(Duration value, const PoolConfig& pool) {
  return pool.maxLifetime > Duration{} && value > pool.maxLifetime;
}

constexpr Correction kMinIdleFits{
    "minIdle", "is above the size of the pool",
    [](const PoolConfig& pool) { return cappedAt(pool.minIdle, pool.maxActive); }};
constexpr Correction kInitialSizeFits{
    "initialSize", "is above the size of the pool",
    [](const PoolConfig& pool) { return cappedAt(pool.initialSize, pool.maxActive); }};

constexpr auto kHikariCorrections = std::to_array<Correction>({
    {"maxLifetime", "is below 30000 ms",
     [](const PoolConfig& pool) {
       return replaceIf(isOnButBelow(pool.maxLifetime, seconds{30}), "30m");
     }},
    {"keepAlive", "is below 30000 ms, or not below maxLifetime",
     [](const PoolConfig& pool) {
       return replaceIf(isOnButBelow(pool.keepAlive, seconds{30}) ||
                            outlastsConnection(pool.keepAlive + Duration{1}, pool),
                        "0");
     }},
    {"leakThreshold", "is below 2000 ms, or above maxLifetime",
     [](const PoolConfig& pool) {
       return replaceIf(isOnButBelow(pool.leakThreshold, seconds{2}) ||
                            outlastsConnection(pool.leakThreshold, pool),
                        "0");
     }},
    kMinIdleFits,
    {"idleTimeout", "is close to or above maxLifetime",
     [](const PoolConfig& pool) {
       return replaceIf(shrinks(pool) && outlastsConnection(pool.idleTimeout + seconds{1}, pool),
                        "0");
     }},
    {"idleTimeout", "is below 10000 ms",
     [](const PoolConfig& pool) {
       return replaceIf(shrinks(pool) && isOnButBelow(pool.idleTimeout, seconds{10}), "10m");
     }},
});

constexpr auto kDbcpCorrections = std::to_array<Correction>({
    {"minIdle", "is above maxIdle",
     [](const PoolConfig& pool) {
       return cappedAt(pool.minIdle, pool.maxIdle.value_or(pool.minIdle));
     }},
    kMinIdleFits,
    kInitialSizeFits,
});

constexpr std::array kC3p0Corrections{kMinIdleFits, kInitialSizeFits};

}  // namespace

std::span<const Correction> correctionsOf(SettingsDialect dialect) {
  if (dialect == SettingsDialect::hikari) return kHikariCorrections;
  if (dialect == SettingsDialect::dbcp) return kDbcpCorrections;
  if (dialect == SettingsDialect::c3p0) return kC3p0Corrections;
  return {};
}

}  // namespace hads::detail
