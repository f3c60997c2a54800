// Maven's settings.xml.
#include <algorithm>
#include <boost/property_tree/detail/rapidxml.hpp>

#include "planner/packages/registry_settings.h"
#include "settings/values.h"

namespace hutch::planner {
namespace {

namespace xml = boost::property_tree::detail::rapidxml;
using XmlNode = xml::xml_node<>;

// The elements at a path of names.
std::vector<const XmlNode*> elements_at(const XmlNode* top, std::initializer_list<const char*> names) {
  std::vector found{top};
  for (const char* name : names) {
    for (const XmlNode* parent : std::exchange(found, {})) {
      for (const XmlNode* one = parent->first_node(name); one != nullptr; one = one->next_sibling(name))
        found.push_back(one);
    }
  }
  return found;
}

std::string text_of_element(const XmlNode* element, RegistrySettings& found) {
  std::string text;
  for (const XmlNode* part = element->first_node(); part != nullptr; part = part->next_sibling()) text += part->value();
  // Any other reference is Maven's to fill in.
  if (text.find("${env.") != std::string::npos) text = found.expanded(sys::replace_all(text, "${env.", "${"));
  return std::string(sys::trim(text));
}

std::string field_of(const XmlNode* element, const char* name, RegistrySettings& found) {
  const XmlNode* field = element->first_node(name);
  return field != nullptr ? text_of_element(field, found) : "";
}

// Only the elements that say where artifacts come from. A profile's properties often hold passwords.
std::string public_xml(const XmlNode* element, RegistrySettings& found) {
  const std::string_view name = element->name();
  const bool is_text = sys::is_one_of(name, {"id", "url", "mirrorOf", "blocked", "layout", "enabled", "updatePolicy",
                                             "checksumPolicy", "activeByDefault", "jdk", "activeProfile"});
  const bool is_group = sys::is_one_of(
      name, {"settings", "mirrors", "mirror", "profiles", "profile", "activation", "repositories", "repository",
             "pluginRepositories", "pluginRepository", "releases", "snapshots", "activeProfiles"});
  if (!is_text && !is_group) return "";
  std::string inner;
  if (is_text) {
    inner = text_of_element(element, found);
    if (name == "url") inner = settings::harmless_option("", settings::without_url_logins(inner));
    inner = sys::replace_all(sys::replace_all(inner, "&", "&amp;"), "<", "&lt;");
  }
  for (const XmlNode* part = is_group ? element->first_node() : nullptr; part != nullptr; part = part->next_sibling())
    inner += public_xml(part, found);
  return sys::format("<{0}>{1}{2}</{0}>\n", name, is_group ? "\n" : "", inner);
}

void take_maven_server(const XmlNode* server, RegistrySettings& found) {
  const std::string id = field_of(server, "id", found);
  plan::RegistryLogin login{.user = field_of(server, "username", found),
                            .password = field_of(server, "password", found)};
  for (const XmlNode* header : elements_at(server, {"configuration", "httpHeaders", "property"})) {
    if (sys::lowercase(field_of(header, "name", found)) == "authorization")
      login.authorization = field_of(header, "value", found);
  }
  if (!login.password.starts_with('{') || !login.password.ends_with('}')) {
    found.logins_by_name.try_emplace(id, std::move(login));
  } else if (found.urls_by_name.contains(id)) {
    found.remarks.push_back(sys::format(
        "the password of Maven's server {} is encrypted, which hutch can't read; write ${{env.NAME}} in its place",
        id));
  }
}

}  // namespace

void read_maven_settings(std::string_view text, RegistrySettings& found) {
  constexpr ptrdiff_t most_tags = 5000;  // The parser recurses.
  std::string bytes(text);
  const auto document = std::make_unique<xml::xml_document<>>();
  try {
    if (std::ranges::count(text, '<') <= most_tags) document->parse<0>(bytes.data());
  } catch (const xml::parse_error&) {
    document->clear();
  }
  const XmlNode* top = document->first_node("settings");
  if (top == nullptr) {
    found.remarks.push_back(
        sys::format("{} is not valid XML of at most {} tags, so its registries are left out", found.source, most_tags));
    return;
  }
  for (const auto& group : {elements_at(top, {"mirrors", "mirror"}),
                            elements_at(top, {"profiles", "profile", "repositories", "repository"}),
                            elements_at(top, {"profiles", "profile", "pluginRepositories", "pluginRepository"})}) {
    for (const XmlNode* repository : group) {
      if (field_of(repository, "blocked", found) == "true") continue;
      found.add(field_of(repository, "url", found));
      found.urls_by_name.try_emplace(field_of(repository, "id", found), field_of(repository, "url", found));
    }
  }
  for (const XmlNode* server : elements_at(top, {"servers", "server"})) take_maven_server(server, found);
  found.maven_settings = public_xml(top, found);
}

}  // namespace hutch::planner
