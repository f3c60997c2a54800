#include "gateway/credentials/github_search.h"

#include <algorithm>
#include <array>

#include "sys/error.h"

namespace hutch::gateway {
namespace {

[[noreturn]] void refuse_search(std::string_view why) { throw sys::Error(sys::format("a search {}", why)); }

// Other characters include spaces, quotes and brackets, and forms that a server might fold into ASCII's.
bool starts_with_letter(std::string_view text) {
  using Range = std::pair<std::string_view, std::string_view>;
  // From the first up to the second: alphabets, kana, Han and Hangul, and emoji. UTF-8 sorts as code points do.
  constexpr std::array ranges{Range{"\u00C0", "\u02B0"}, Range{"\u0300", "\u1680"}, Range{"\u1E00", "\u1FBD"},
                              Range{"\u3041", "\u3200"}, Range{"\u3400", "\uD7A4"}, Range{"\U0001F300", "\U0001FB00"}};
  return std::ranges::any_of(ranges, [&](const Range& range) { return text >= range.first && text < range.second; });
}

// With each quoted phrase as one letter.
std::string without_phrases(std::string_view query) {
  if (!sys::is_plain_text(query) || query.find('\\') != std::string_view::npos)
    refuse_search("can't have a backslash or a control character");
  std::string bare;
  bool is_quoted = false;
  for (size_t i = 0; i < query.size(); ++i) {
    if (query[i] == '"') is_quoted = !is_quoted;
    if (is_quoted) continue;
    if (static_cast<unsigned char>(query[i]) >= 0xC0 && !starts_with_letter(query.substr(i)))
      refuse_search("must have double quotes around signs and spaces that are not ASCII's");
    bare += query[i] == '"' ? 'q' : query[i];
  }
  if (is_quoted) refuse_search("must close its quotes");
  return bare;
}

// Within brackets, an operator can't take the repository's qualifier for its operand.
void check_operators(const std::string& bare) {
  int depth = 0;
  std::string letters;
  for (const unsigned char c : bare + ' ') {
    if (c < 0x80 && std::isalpha(c) != 0) {
      letters += static_cast<char>(c);
      continue;
    }
    if (depth == 0 && sys::is_one_of(letters, {"OR", "NOT"})) refuse_search("can have OR and NOT only within brackets");
    letters.clear();
    if (c == '(') ++depth;
    if (c == ')' && --depth < 0) refuse_search("must open each bracket that it closes");
  }
}

bool names_a_place(const std::string& word) {
  const size_t colon = word.rfind(':');
  if (colon == std::string::npos) return false;
  const std::string_view names = std::string_view(word).substr(0, colon + 1);
  // Some letters fold into ASCII's, as the long s does.
  if (std::ranges::any_of(names, [](unsigned char c) { return c >= 0x80; }))
    refuse_search("must have double quotes around a word that has a colon after letters that are not ASCII's");
  return std::ranges::any_of(std::array{"repo:", "org:", "user:", "owner:"},
                             [&](const char* name) { return names.find(name) != std::string_view::npos; });
}

}  // namespace

void judge_github_search(std::string_view query, const Strings& repositories) {
  const std::string bare = without_phrases(query);
  check_operators(bare);
  bool names_one = false;
  bool is_operand = false;  // Of the word before, as in "label: repo:a/b".
  std::ptrdiff_t depth = 0;
  for (const auto& word : sys::split(sys::lowercase(bare), ' ')) {
    const bool is_own = word.starts_with("repo:") && sys::contains(repositories, word.substr(5));
    if (!is_own && names_a_place(word)) refuse_search("can name no owner, and no repository but the project's");
    names_one |= is_own && depth == 0 && !is_operand;
    depth += std::ranges::count(word, '(') - std::ranges::count(word, ')');
    is_operand = word == "-" || word.ends_with(':') || (word.ends_with(',') && word.find(':') != std::string::npos);
  }
  if (!names_one) refuse_search("must name the project's repository, with --repo or repo:OWNER/NAME");
}

}  // namespace hutch::gateway
