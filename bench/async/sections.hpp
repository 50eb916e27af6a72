#pragma once

#include <span>

namespace hads::bench {

void asynchronousCalls();
void consistentReads();
void heldConnections();
void monitoredReads();

/// Makes this program the other process of the section `consistency`. The URLs of two nodes follow
/// it, and then the paths of the pipes for requests and answers.
constexpr const char* kWriterArgument = "--writer";
void writeOnRequest(std::span<char* const, 4> arguments);

}  // namespace hads::bench
