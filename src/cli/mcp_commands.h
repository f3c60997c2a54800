#pragma once

#include "cli/arguments.h"

// What `--mcp NAME` does to the commands that take it.
namespace hutch::cli {

// The same, with each option as that server's. Without --mcp, as they are.
Arguments aimed_at_server(Arguments arguments);
// Throws unless an agent's settings have that server, and it runs in a sandbox of its own.
void check_server_takes_grants(const Arguments& arguments);

int log_in_to_server(const Arguments& arguments);
int log_out_of_server(const Arguments& arguments);

}  // namespace hutch::cli
