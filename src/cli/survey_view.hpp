#pragma once

#include <string>

#include "cli/instances.hpp"

// What `status` and `top` show of several instances.

namespace hads::cli {

/// A table of the instances, then `nodes`, which is the text for their combined status, and then
/// where they disagree.
std::string surveyText(const Survey& survey, const std::string& nodes);
/// One line, with its newline.
std::string surveyJson(const Survey& survey);

}  // namespace hads::cli
