#include "planner/network/cloud_logins.h"

#include <algorithm>

#include "planner/network/aws_profiles.h"
#include "settings/hooks.h"
#include "settings/provider_settings.h"
#include "sys/error.h"

namespace hutch::planner {
namespace {

using SecretForm = plan::Secret::Form;

class LoginFinder {
 public:
  LoginFinder(const config::CloudSpec& cloud, const AgentSetup& setup, Provider& provider)
      : cloud_(cloud), setup_(setup), site_(setup.site), provider_(provider) {}

  CloudLogin aws(bool needs_secret) {
    const auto named = setup_.first_believed(cloud_.profile_from);
    const bool is_named = named || !cloud_.profile.empty();
    const auto usual = is_named ? std::nullopt : setup_.first_believed({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
    CloudLogin login{.profile = named ? std::string(named->value) : usual ? std::string(usual->value) : cloud_.profile};
    if (login.profile.empty()) login.profile = "default";
    if (!sys::is_plain_text(login.profile) || login.profile.find_first_of("[]") != std::string::npos)
      throw sys::Error(sys::format("'{}' is not the name of an AWS profile; mend it", sys::printable(login.profile)));
    aws_files_ = {place("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"), place("AWS_CONFIG_FILE", ".aws/config")};
    login.region = aws_profile(login.profile)["region"];
    // With it, a client inside would pass over the stand-in.
    note_edits(setup_.variable("AWS_PROFILE"), provider_.edits);
    note_edits(setup_.variable("AWS_CA_BUNDLE"), provider_.edits);
    const auto printer = helper(cloud_.credentials_helper);
    const auto key = own_variable("AWS_SECRET_ACCESS_KEY");
    const bool has_id = own_variable("AWS_ACCESS_KEY_ID").has_value();
    own_variable("AWS_SESSION_TOKEN");
    if (!needs_secret) return login;

    if (printer) {
      login.secret = helper_secret(*printer, setup_, provider_);
      login.secret->form = SecretForm::aws_json;
      login.fix = sys::format("see that {} prints valid credentials", printer->name);
    } else if (key && has_id && !is_named) {
      login.secret = secret_at(*key);
      login.secret->form = SecretForm::aws_variables;
      login.fix = "set new keys in AWS_ACCESS_KEY_ID and its kin, and start again";
    } else {
      use_aws_profile(login, is_named);
    }
    for (const auto& file : aws_files_) hide(file);
    hide(site_.files.resolve(site_.caller.home / ".aws"));
    if (const auto token = own_variable("AWS_WEB_IDENTITY_TOKEN_FILE")) hide(file_named_by(*token));
    finish(login, {"AWS_*"});
    return login;
  }

  CloudLogin google() {
    const Resolved folder = place("CLOUDSDK_CONFIG", ".config/gcloud");
    const auto named = own_variable("GOOGLE_APPLICATION_CREDENTIALS");
    const Resolved file =
        named ? file_named_by(*named) : untouched(folder.path / "application_default_credentials.json");
    if (named && !file.is_file()) {
      throw sys::Error(sys::format("{} names {}, which is no file; mend it, or unset it", named->name,
                                   site_.caller.shown(file.path)));
    }
    const auto document = settings::parse_settings(site_.files.read(file.path, sys::mebibyte).value_or(""), "a.json");
    const auto text_of = [&](const char* key) { return settings::as_text(settings::setting_at(document, {key})); };
    CloudLogin login{.fix = named ? "put valid credentials into " + site_.caller.shown(file.path)
                                  : "run `gcloud auth application-default login` outside",
                     .project = text_of("project_id").empty() ? text_of("quota_project_id") : text_of("project_id")};
    plan::Secret secret = program("gcloud", {"auth", "application-default", "print-access-token", "--quiet"});
    if (secret.command.empty() && !sys::is_one_of(text_of("type"), {"authorized_user", "service_account"})) {
      login.fix = file.is_file() ? "install gcloud, which " + site_.caller.shown(file.path) + " needs"
                                 : "install gcloud and run `gcloud auth application-default login`, or export "
                                   "GOOGLE_APPLICATION_CREDENTIALS";
      return login;
    }
    secret.file = file.path;
    secret.form = SecretForm::google;
    login.secret = std::move(secret);
    hide(file);
    hide(folder);
    finish(login, {"GOOGLE_*", "CLOUDSDK_*"});
    return login;
  }

 private:
  [[noreturn]] static void refuse_planted(const Given& given, std::string_view fix) {
    throw sys::Error(sys::format(
        "cannot use {}, since a sandboxed command could have written it; remove it there, and {}", given.name, fix));
  }

  // One that holds credentials, or leads to them.
  std::optional<Given> own_variable(const std::string& name) {
    std::vector<Given> values = setup_.variable(name);
    note_edits(values, provider_.edits);
    // A project's dotenv file is as likely to be for its own program.
    std::erase_if(
        values, [](const Given& one) { return one.file != nullptr && one.file->is_dotenv && !one.file->is_untouched; });
    if (values.empty()) return std::nullopt;
    if (values[0].file != nullptr && !values[0].file->is_untouched) refuse_planted(values[0], "export " + name);
    return values[0];
  }

  std::optional<Given> helper(const std::string& setting) {
    const auto values = setting.empty() ? std::vector<Given>{} : setup_.setting(setting);
    note_edits(values, provider_.edits);
    if (values.empty()) return std::nullopt;
    if (!values[0].file->is_untouched) refuse_planted(values[0], "put it into your own settings");
    return values[0];
  }

  // Such a file can name a program, which would run outside.
  [[nodiscard]] Resolved untouched(const std::string& path) const {
    Resolved file = site_.files.resolve(path);
    if (site_.is_untouched(file)) return file;
    std::string fix = "move that to where none could";
    if (const auto folder = site_.taint_of(file.path); folder && !site_.is_writable_now(file.path))
      fix += ", or check it and run: hutch gc --forget " + site_.caller.pasted(*folder);
    throw sys::Error(
        sys::format("cannot take a cloud's credentials from {}, since a sandboxed command could have written it; {}",
                    site_.caller.shown(path), fix));
  }

  [[nodiscard]] Resolved file_named_by(const Given& given) const {
    const std::string path(given.value);
    if (path.starts_with("~/")) return untouched(site_.caller.home / path.substr(2));
    if (!path.starts_with('/')) throw sys::Error(given.name + " is a relative path; make it absolute");
    return untouched(path);
  }

  Resolved place(const std::string& variable, const char* in_home) {
    const auto given = own_variable(variable);
    return given ? file_named_by(*given) : untouched(site_.caller.home / in_home);
  }

  void hide(const Resolved& file) {
    if (file.is_file() || file.is_directory())
      provider_.trusted.push_back({.path = file.path, .origin = setup_.origin, .is_secret = true});
  }

  // Its command is empty if the user has no such program.
  plan::Secret program(const std::string& name, Strings words) {
    const Strings directories = site_.trusted_search_path();
    const auto found = find_on_path(site_.files, directories, name);
    if (!found) return {};
    words.insert(words.begin(), *found);
    trust_command({*found}, name, setup_, provider_);
    return {.command = std::move(words), .search_path = sys::join(directories, ":")};
  }

  [[nodiscard]] AwsProfile aws_profile_in(const Resolved& file, const std::string& name) const {
    return read_aws_profile(site_.files.read(file.path, 16 * sys::mebibyte).value_or(""), name);
  }

  [[nodiscard]] AwsProfile aws_profile(const std::string& name) const {
    AwsProfile profile;
    for (const auto& file : aws_files_) profile.merge(aws_profile_in(file, name));
    return profile;
  }

  void use_aws_profile(CloudLogin& login, bool is_named) {
    constexpr size_t longest_chain = 10;
    const auto option = [](const std::string& name) {
      return name == "default" ? "" : " --profile " + sys::shell_word(name);
    };
    login.fix = sys::format("see that `aws sts get-caller-identity{}` works outside", option(login.profile));
    bool is_only_keys = true;
    std::string name = login.profile;
    for (size_t link = 0; link < longest_chain && !name.empty(); ++link) {
      AwsProfile profile = aws_profile(name);
      const bool uses_sso = profile.contains("sso_session") || profile.contains("sso_start_url");
      is_only_keys &= !uses_sso && !profile.contains("role_arn");
      if (uses_sso) login.fix = sys::format("run `aws sso login{}` outside", option(name));
      if (profile.contains("login_session")) login.fix = sys::format("run `aws login{}` outside", option(name));
      for (const auto& words : settings::commands_in(profile["credential_process"], site_.caller.home))
        trust_command(words, "the credential_process of the AWS profile " + name, setup_, provider_);
      name = profile["source_profile"];
    }

    Strings words{"configure", "export-credentials"};
    // Only a named profile beats the keys in the environment.
    if (is_named || login.profile != "default") words.push_back("--profile=" + login.profile);
    if (plan::Secret secret = program("aws", std::move(words)); !secret.command.empty()) {
      secret.form = SecretForm::aws_json;
      login.secret = std::move(secret);
      return;
    }
    const auto file = std::ranges::find_if(aws_files_, [&](const Resolved& one) {
      return aws_profile_in(one, login.profile).contains("aws_secret_access_key");
    });
    if (is_only_keys && file != aws_files_.end()) {
      login.secret = plan::Secret{.file = file->path, .form = SecretForm::aws_profile, .aws_profile = login.profile};
      login.fix = "put valid keys into " + site_.caller.shown(file->path);
    } else {
      login.fix = is_named ? "install the `aws` command, which the profile " + login.profile + " needs"
                           : "install the `aws` command, or export AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
    }
  }

  // Adds the variables that the user's settings would give the cloud's tools, and the command that logs in again.
  void finish(CloudLogin& login, const Strings& patterns) {
    const auto refresher = helper(cloud_.refresh_helper);
    if (!login.secret) return;
    const auto is_planted = [](const Given& one) { return one.file != nullptr && !one.file->is_untouched; };
    for (const auto& pattern : patterns) {
      for (const auto& name : setup_.variable_names(pattern)) {
        const auto values = setup_.variable(name);
        const auto own = std::ranges::find_if_not(values, is_planted);
        if (own != values.end() && own->file != nullptr)
          login.secret->environment.push_back({name, own->file->source.path, own->file->spelled, own->keys});
      }
    }
    if (!refresher) return;
    plan::Secret renewal = helper_secret(*refresher, setup_, provider_);
    renewal.form = SecretForm::nothing;
    renewal.environment = login.secret->environment;
    provider_.headers.push_back({"hutch-renewal", "", std::move(renewal), plan::Relay::Extra::Kind::renewal});
    login.fix += sys::format(", or run the command of {} in a terminal", refresher->name);
  }

  const config::CloudSpec& cloud_;
  const AgentSetup& setup_;
  const Site& site_;
  Provider& provider_;
  std::vector<Resolved> aws_files_;  // Strongest first.
};

}  // namespace

CloudLogin find_aws_login(const config::CloudSpec& cloud, bool needs_secret, const AgentSetup& setup,
                          Provider& provider) {
  return LoginFinder(cloud, setup, provider).aws(needs_secret);
}

CloudLogin find_google_login(const config::CloudSpec& cloud, const AgentSetup& setup, Provider& provider) {
  return LoginFinder(cloud, setup, provider).google();
}

}  // namespace hutch::planner
