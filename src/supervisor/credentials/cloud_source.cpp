#include "supervisor/credentials/cloud_source.h"

#include "plan/json.h"
#include "planner/network/aws_profiles.h"
#include "settings/guarded_io.h"
#include "settings/provider_settings.h"
#include "supervisor/credentials/secret_source.h"
#include "sys/error.h"

namespace hutch::supervisor {
namespace {

class CloudSource {
 public:
  CloudSource(const plan::Secret& secret, const ipc::AnswerChannel& asker)
      : secret_(secret), asker_(asker), environment_(outside_environment(secret.search_path)) {
    for (const auto& [name, file, file_name, setting] : secret.environment) {
      const auto document = settings::parse_settings(settings::read_exactly(file).value_or(""), file_name);
      const std::string start = name + "=";
      std::erase_if(environment_, [&](const std::string& entry) { return entry.starts_with(start); });
      const std::string value = settings::as_text(settings::setting_at(document, setting));
      if (!value.empty()) environment_.push_back(start + value);
    }
  }

  [[nodiscard]] boost::json::object fetch() const {
    using enum plan::Secret::Form;
    if (secret_.form == aws_variables)
      return aws_keys(variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"), variable("AWS_SESSION_TOKEN"));
    if (secret_.form == aws_profile) {
      auto profile = planner::read_aws_profile(file(), secret_.aws_profile);
      return aws_keys(profile["aws_access_key_id"], profile["aws_secret_access_key"], profile["aws_session_token"]);
    }
    if (secret_.form == google) return google_credentials();
    const std::string text = !secret_.command.empty() ? run()
                             : secret_.file.empty()   ? variable(secret_.variable)
                                                      : file();
    return secret_.form == nothing ? boost::json::object() : object_of(text);
  }

 private:
  static boost::json::object object_of(std::string_view text) {
    return settings::as_table(settings::parse_document(text, settings::Format::json).value_or(settings::Document()));
  }

  static boost::json::object aws_keys(const std::string& id, const std::string& key, const std::string& token) {
    return {{"AccessKeyId", id}, {"SecretAccessKey", key}, {"SessionToken", token}};
  }

  [[nodiscard]] std::string file() const { return settings::read_exactly(secret_.file).value_or(""); }

  [[nodiscard]] std::string variable(const std::string& name) const {
    for (const auto& entry : environment_) {
      if (entry.starts_with(name + "=")) return entry.substr(name.size() + 1);
    }
    return "";
  }

  // Its errors are not passed on, since they may quote a secret.
  [[nodiscard]] std::string run() const {
    constexpr Milliseconds time_to_log_in{120'000};
    Strings words = secret_.command;
    if (!secret_.script.empty()) words.push_back(secret_.script);
    const std::string name = secret_.script.empty() ? sys::base_name(words[0]) : sys::join(secret_.setting, ".");
    const sys::Output output = sys::run_program({.arguments = words, .environment = environment_, .directory = "/"},
                                                time_to_log_in, asker_.fd());
    if (!output.wait_status) throw sys::Error(name + " did not finish within 2 minutes");
    const int status = sys::shell_status(*output.wait_status);
    // Versions 1 and 2 end so at a command that they don't know.
    if (name == "aws" && (status == 2 || status == 252))
      throw sys::Error("aws is too old; install version 2.9 or later");
    if (status != 0) throw sys::Error(sys::format("{} failed with status {}", name, status));
    return output.text;
  }

  // The gateway makes tokens from the two common kinds of file. The others can name programs, files and servers.
  [[nodiscard]] boost::json::object google_credentials() const {
    boost::json::object found = object_of(file());
    const std::string quota = variable("GOOGLE_CLOUD_QUOTA_PROJECT");
    if (!quota.empty()) found["quota_project_id"] = quota;
    if (sys::is_one_of(settings::as_text(found["type"]), {"authorized_user", "service_account"})) return found;
    if (secret_.command.empty()) throw sys::Error("its file holds neither a login nor a service account's key");
    return {{"access_token", sys::trim(run())}, {"quota_project_id", found["quota_project_id"]}};
  }

  const plan::Secret& secret_;
  const ipc::AnswerChannel& asker_;
  Strings environment_;
};

}  // namespace

std::string fetch_cloud_credentials(const plan::Secret& secret, const ipc::AnswerChannel& asker) {
  std::string text = plan::json_line(CloudSource(secret, asker).fetch());
  if (text.size() > ipc::max_secret_bytes) throw sys::Error("the credentials are over the limit of 16 KiB");
  return text;
}

}  // namespace hutch::supervisor
