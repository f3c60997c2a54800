#pragma once

#include "cli/arguments.h"

namespace hutch::cli {

// Drives parsing, help, the manual page and completion.
std::vector<Command> all_commands();

// Each returns hutch's exit status.

int run_command(const Arguments& arguments);
// `hutch NAME ARGS...`: the operands are a profile that has `command`, and the command's arguments.
int short_command(Arguments arguments, const Strings& command);
int embed_command(const Arguments& arguments);
int plan_command(const Arguments& arguments);
int profiles_command(const Arguments& arguments);
int ps_command(const Arguments& arguments);
int status_command(const Arguments& arguments);
int attach_command(const Arguments& arguments);
// Shows a sandbox on this terminal, until the user leaves or it ends.
int attach_to(const std::string& name);
int resume_command(const Arguments& arguments);
int exec_command(const Arguments& arguments);
int logs_command(const Arguments& arguments);
int stop_command(const Arguments& arguments);
int grant_command(const Arguments& arguments);
int revoke_command(const Arguments& arguments);
int requests_command(const Arguments& arguments);
int refuse_command(const Arguments& arguments);
int request_command(const Arguments& arguments);
int open_command(const Arguments& arguments);
int why_command(const Arguments& arguments);
int login_command(const Arguments& arguments);
int export_command(const Arguments& arguments);
int logout_command(const Arguments& arguments);
int confirm_command(const Arguments& arguments);
int git_ssh_command(const Arguments& arguments);
int git_sign_command(const Arguments& arguments);
int known_host_command(const Arguments& arguments);
int mcp_server_command(const Arguments& arguments);
int images_command(const Arguments& arguments);
// The part of `gc` for stored images, and the changes of one project or of all.
void collect_stored_images(bool remove, const std::optional<sys::Path>& only, const config::Caller& caller);
int gc_command(const Arguments& arguments);
int drafts_command(const Arguments& arguments);
int diff_command(const Arguments& arguments);
int apply_command(const Arguments& arguments);
int rebase_command(const Arguments& arguments);
int discard_command(const Arguments& arguments);
int fork_command(const Arguments& arguments);
int checkpoint_command(const Arguments& arguments);
int checkpoints_command(const Arguments& arguments);
int undo_command(const Arguments& arguments);
int serve_command(const Arguments& arguments);
int submit_command(const Arguments& arguments);
int jobs_command(const Arguments& arguments);
int doctor_command(const Arguments& arguments);
int audit_command(const Arguments& arguments);
int audit_inside_command(const Arguments& arguments);

}  // namespace hutch::cli
