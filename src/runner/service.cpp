#include "runner/service.h"

#include "runner/policy/bounds.h"

namespace hutch::runner {

Settings::Settings(ipc::ServeOptions given)
    : options(std::move(given)), ceiling(load_ceiling(options.ceiling, caller)), profile_files(ceiling.files) {
  const ipc::ListenOptions& listen = options.listen;
  for (const auto& [name, profile] : listen.templates) {
    const config::Policy policy = config::make_policy({config::Setting::flag(config::Key::profile, profile)}, caller);
    profile_files.insert(profile_files.end(), policy.profile_files.begin(), policy.profile_files.end());
  }
  // No sandbox can write the caller's own profiles anyway.
  std::erase_if(profile_files, [this](const sys::Path& file) { return file.is_within(caller.profile_directory); });
  if (!listen.token_file.empty()) token.emplace(listen.token_file);
  if (!listen.key_file.empty()) identity = std::make_unique<http::Identity>(listen.certificate_file, listen.key_file);
}

}  // namespace hutch::runner
