#pragma once

#include <boost/json/value.hpp>
#include <cstdint>

#include "sys/text.h"

namespace hutch::cli {

void print(std::string_view text);
void print_line(std::string_view text);

// Aligned columns, each cell made printable.
void print_table(const std::vector<Strings>& rows, std::string_view indent = "");

void print_listing(bool as_json, const boost::json::value& json, const std::vector<Strings>& rows);

// One line in lower case, typed after the question was shown. Nothing if the user has gone.
std::optional<std::string> read_answer(std::string_view question);

}  // namespace hutch::cli
