#include "settings/program_references.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>

namespace hutch::settings {
namespace {

template <class Record>
std::vector<Record> records_in(const std::string& bytes) {
  std::vector<Record> records(bytes.size() / sizeof(Record));
  if (!records.empty()) std::memcpy(records.data(), bytes.data(), records.size() * sizeof(Record));
  return records;
}

References elf_references(const sys::FileTree& files, const sys::Path& file, const Elf64_Ehdr& header) {
  constexpr size_t most_bytes = 8192;
  const auto text_at = [&](uint64_t offset) {
    const std::string bytes = files.read_part(file, offset, most_bytes);
    return bytes.substr(0, bytes.find('\0'));
  };
  const auto segments = records_in<Elf64_Phdr>(
      files.read_part(file, header.e_phoff, std::min(header.e_phnum * sizeof(Elf64_Phdr), most_bytes)));
  References found;
  std::map<int64_t, uint64_t> dynamic;
  for (const auto& segment : segments) {
    if (segment.p_type == PT_INTERP) found.programs.push_back(text_at(segment.p_offset));
    if (segment.p_type != PT_DYNAMIC) continue;
    for (const auto& entry : records_in<Elf64_Dyn>(
             files.read_part(file, segment.p_offset, std::min<uint64_t>(segment.p_filesz, most_bytes))))
      dynamic.emplace(entry.d_tag, entry.d_un.d_val);
  }
  const auto run_path = dynamic.contains(DT_RUNPATH) ? dynamic.find(DT_RUNPATH) : dynamic.find(DT_RPATH);
  if (run_path == dynamic.end()) return found;
  const uint64_t address = dynamic[DT_STRTAB] + run_path->second;
  for (const auto& segment : segments) {
    if (segment.p_type != PT_LOAD || address - segment.p_vaddr >= segment.p_filesz) continue;
    for (auto directory : sys::split(text_at(address - segment.p_vaddr + segment.p_offset), ':')) {
      if (directory.starts_with('$')) directory.replace(0, directory.find('/'), file.parent().text());  // $ORIGIN.
      if (directory.starts_with('/')) found.libraries.push_back(std::move(directory));
    }
  }
  return found;
}

// Words without their quotes. That is enough for generated shims, which is what this is for.
Strings shell_words_of(std::string_view line) {
  Strings words(1);
  char quote = 0;
  int depth = 0;  // Within $(...).
  for (const char c : line) {
    depth += c == '(' && words.back().ends_with('$') ? 1 : c == ')' && depth > 0 ? -1 : 0;
    if (depth == 0 && (c == '"' || c == '\'') && (quote == 0 || quote == c)) {
      quote = quote == 0 ? c : '\0';
    } else if (quote == 0 && depth == 0 && (c == ' ' || c == '\t' || c == ';' || c == '\r')) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  std::erase(words, "");
  return words;
}

// A variable that starts a path and has no plain value is taken for the script's own directory.
std::string expand_start(const std::string& word, const std::map<std::string, std::string>& variables,
                         const std::string& here) {
  if (word.starts_with("~/")) return variables.at("HOME") + word.substr(1);
  if (!word.starts_with('$')) return word;
  const size_t closed = word.starts_with("$(") ? word.rfind(')') : word.starts_with("${") ? word.find('}') : 0;
  const size_t end = std::min(word.find('/', closed), word.size());
  std::string name = word.substr(1, end - 1);
  std::erase_if(name, [](char c) { return c == '{' || c == '}'; });
  return (variables.contains(name) ? variables.at(name) : here) + word.substr(end);
}

Strings handed_over_to(const std::string& script, const std::string& here, const sys::Path& home) {
  std::map<std::string, std::string> variables{{"HOME", home}};
  Strings programs;
  for (const auto& line : sys::split(script, '\n')) {
    const Strings words = sys::trim(line).starts_with('#') ? Strings{} : shell_words_of(line);
    const auto exec = std::ranges::find(words, "exec");
    for (auto word = words.begin(); word != words.end(); ++word) {
      const size_t equals = word->find('=');
      const std::string value = expand_start(word->substr(equals + 1), variables, here);
      if (word < exec && equals != std::string::npos && value.starts_with('/'))
        variables[word->substr(0, equals)] = value;
      const bool is_name = word - exec == 1 && value.find_first_of("/$<>") == std::string::npos;
      // A line that passes the script's arguments on hands over too.
      if (equals == std::string::npos && (word > exec || words.back() == "$@") && (value.starts_with('/') || is_name))
        programs.push_back(value);
    }
  }
  return programs;
}

}  // namespace

References find_references(const sys::FileTree& files, const sys::Path& file, const std::string& spelled,
                           const sys::Path& home) {
  const std::string head = files.read_part(file, 0, 512);
  if (head.starts_with(ELFMAG) && head.size() >= sizeof(Elf64_Ehdr) && head[EI_CLASS] == ELFCLASS64)
    return elf_references(files, file, records_in<Elf64_Ehdr>(head).front());
  const Strings words = head.starts_with("#!") ? shell_words_of(head.substr(2, head.find('\n') - 2)) : Strings{};
  if (words.empty()) return {.is_shell_script = file.name().ends_with(".sh")};
  References found{.is_script = true, .programs = {words[0]}};
  if (sys::base_name(words[0]) == "env") {
    const auto named = std::find_if(words.begin() + 1, words.end(), [](const std::string& word) {
      return word[0] != '-' && word.find('=') == std::string::npos;
    });
    if (named != words.end()) found.programs.push_back(*named);
  }
  if (!sys::is_one_of(sys::base_name(found.programs.back()), {"sh", "bash", "dash", "zsh"})) return found;
  found.is_shell_script = true;
  const std::string script = files.read_part(file, 0, 65536);
  // Some scripts follow the links to themselves, and some don't.
  for (const auto& here : {sys::parent_path(spelled), file.parent().text()})
    std::ranges::move(handed_over_to(script, here, home), std::back_inserter(found.programs));
  return found;
}

bool is_script_name(std::string_view name) {
  return sys::is_one_of(name.substr(name.rfind('.') + 1), {"js", "mjs", "cjs", "ts", "py", "rb", "sh", "jar"}) &&
         name.find('.') != std::string_view::npos;
}

}  // namespace hutch::settings
