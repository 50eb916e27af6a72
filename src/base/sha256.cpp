#include "base/sha256.hpp"

#include <bit>
#include <cmath>
#include <string>

namespace hads::detail {
namespace {

using Words = std::array<std::uint32_t, 64>;

/// The first 32 bits of the fractions of the square or cube roots of the first primes.
Words rootsOfPrimes(bool cubeRoots) {
  Words words{};
  int prime = 1;
  const auto isComposite = [&prime] {
    for (int divisor = 2; divisor * divisor <= prime; ++divisor) {
      if (prime % divisor == 0) return true;
    }
    return false;
  };
  for (std::uint32_t& word : words) {
    do {
      ++prime;
    } while (isComposite());
    const double root = cubeRoots ? std::cbrt(prime) : std::sqrt(prime);
    word = static_cast<std::uint32_t>(std::ldexp(root - std::floor(root), 32));
  }
  return words;
}

void compress(std::array<std::uint32_t, 8>& hash, std::string_view block) {
  using std::rotr;
  static const Words constants = rootsOfPrimes(true);
  Words w{};
  for (std::size_t i = 0; i < block.size(); ++i)
    w[i / 4] = w[i / 4] << 8U | static_cast<unsigned char>(block[i]);
  for (std::size_t i = 16; i < w.size(); ++i) {
    w[i] = w[i - 16] + (rotr(w[i - 15], 7) ^ rotr(w[i - 15], 18) ^ w[i - 15] >> 3U) + w[i - 7] +
           (rotr(w[i - 2], 17) ^ rotr(w[i - 2], 19) ^ w[i - 2] >> 10U);
  }
  std::array<std::uint32_t, 8> state = hash;
  for (std::size_t i = 0; i < w.size(); ++i) {
    const auto [a, b, c, d, e, f, g, h] = state;
    const std::uint32_t first =
        h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + constants[i] + w[i];
    const std::uint32_t second =
        (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    state = {first + second, a, b, c, d + first, e, f, g};
  }
  for (std::size_t i = 0; i < hash.size(); ++i) hash[i] += state[i];
}

}  // namespace

std::array<std::uint32_t, 8> sha256(std::string_view text) {
  constexpr std::size_t kBlock = 64;
  static const Words start = rootsOfPrimes(false);
  std::array<std::uint32_t, 8> hash{};
  for (std::size_t i = 0; i < hash.size(); ++i) hash[i] = start[i];
  std::string padded = std::string{text} + '\x80';
  padded.resize((text.size() + 8) / kBlock * kBlock + kBlock - 8);
  for (int shift = 56; shift >= 0; shift -= 8)
    padded += static_cast<char>(std::uint64_t{text.size()} * 8 >> shift);
  for (std::size_t at = 0; at < padded.size(); at += kBlock)
    compress(hash, std::string_view{padded}.substr(at, kBlock));
  return hash;
}

}  // namespace hads::detail
