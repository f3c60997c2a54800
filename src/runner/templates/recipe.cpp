#include "runner/templates/recipe.h"

#include "runner/templates/uploads.h"

namespace hutch::runner::templates {
namespace {

constexpr auto instruction_names = std::to_array<std::string_view>({"RUN", "COPY", "ENV", "WORKDIR", "USER"});

void expect_of_step(bool holds, const char* otherwise) {
  if (!holds) throw ApiError(400, "bad_request", otherwise);
}

void complete_arguments(Instruction& step) {
  using enum Instruction::Kind;
  Strings& words = step.arguments;
  expect_of_step(!words.empty() && !words[0].empty(), "its first argument is missing");
  if (step.kind == run) {
    expect_of_step(words.size() <= 2, "RUN takes a command and a user");
    words.resize(2);
  } else if (step.kind == copy) {
    expect_of_step(words.size() >= 2 && words.size() <= 4 && !words[1].empty(),
                   "COPY takes a source, a target, an owner and a mode");
    words.resize(4);
    expect_of_step(words[3].size() <= 5 && words[3].find_first_not_of("01234567") == std::string::npos,
                   "the mode must be octal, such as 0755");
    Uploads::check_hash(step.files_hash);
  } else if (step.kind == env) {
    expect_of_step(words.size() % 2 == 0, "ENV takes pairs of a name and a value");
    for (size_t i = 0; i < words.size(); i += 2)
      expect_of_step(!words[i].empty() && words[i].find('=') == std::string::npos, "a name is empty, or holds '='");
  } else {
    expect_of_step(words.size() == 1, "it takes one argument");
  }
}

Instruction parse_instruction(const boost::json::value& value) {
  expect_of_step(value.is_object(), "it must be an object");
  const Fields fields(value.get_object());
  const std::string type = sys::lowercase(fields.text("type"));
  const std::string meant = type == "add" ? "copy" : type == "arg" ? "env" : type;
  const auto* const name = std::ranges::find(instruction_names, meant, sys::lowercase);
  expect_of_step(name != instruction_names.end(), "its type must be RUN, COPY, ENV, WORKDIR or USER");
  Instruction step{.kind = static_cast<Instruction::Kind>(name - instruction_names.begin()),
                   .arguments = fields.texts("args"),
                   .files_hash = fields.text("filesHash"),
                   .is_forced = fields.flag("force")};
  complete_arguments(step);
  return step;
}

}  // namespace

std::string Instruction::summary() const {
  std::string text(instruction_names.at(static_cast<size_t>(kind)));
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (kind == Kind::env ? i % 2 == 0 : i < (kind == Kind::copy ? 2 : 1)) text += " " + arguments[i];
  }
  constexpr size_t most_bytes = 300;
  return text.size() <= most_bytes ? text : text.substr(0, most_bytes) + "...";
}

Recipe Recipe::parse(const Fields& body) {
  constexpr size_t most_steps = 500;
  if (body.has("fromImageRegistry")) {
    throw ApiError(501, "not_served",
                   "a registry's credentials are not taken from a request; leave them out, and have the operator run "
                   "`skopeo login REGISTRY` as the runner's user");
  }
  Recipe recipe{.image = body.word("fromImage"),
                .parent = body.word("fromTemplate"),
                .start_command = body.word("startCmd"),
                .ready_command = body.word("readyCmd"),
                .is_forced = body.flag("force")};
  if (recipe.image.empty() == recipe.parent.empty())
    throw ApiError(400, "bad_request", "a build starts from either fromImage or fromTemplate");
  if (!body.has("steps")) return recipe;
  const auto* steps = body.members().at("steps").if_array();
  if (steps == nullptr || steps->size() > most_steps)
    throw ApiError(400, "bad_request", sys::format("steps must be a list of at most {}; join some", most_steps));
  for (const auto& step : *steps) {
    try {
      recipe.steps.push_back(parse_instruction(step));
    } catch (const ApiError& error) {
      throw ApiError(400, "bad_request", sys::format("step {}: {}", recipe.steps.size() + 1, error.what()));
    }
  }
  return recipe;
}

}  // namespace hutch::runner::templates
