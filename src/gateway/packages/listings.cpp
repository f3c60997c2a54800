#include "gateway/packages/listings.h"

#include <zlib.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <map>
#include <set>

#include "gateway/credentials/json_text.h"
#include "gateway/packages/installs.h"
#include "sys/error.h"

namespace hutch::gateway {
namespace {

json::object parse_listing(std::string_view text) {
  boost::system::error_code error;
  json::value value = json::parse(sys::without_byte_order_mark(text), error, {}, {.max_depth = 64});
  if (!value.is_object()) throw sys::Error("the registry's listing is no JSON object of at most 64 levels");
  return std::move(value.get_object());
}

// Unlike object_at, it copies nothing.
json::object& table_in(json::object& object, std::string_view key) {
  json::value& value = object[key];
  return value.is_object() ? value.get_object() : value.emplace_object();
}

// Any release comes after each pre-release, as npm's `latest` would have it.
std::array<uint64_t, 4> rank_of_version(std::string_view version) {
  version = version.substr(0, version.find('+'));
  std::array<uint64_t, 4> rank{version.find('-') == std::string_view::npos ? 1U : 0U};
  const Strings numbers = sys::split(version.substr(0, version.find('-')), '.');
  for (size_t i = 0; i < std::min<size_t>(numbers.size(), 3); ++i)
    rank.at(i + 1) = sys::parse_number<uint64_t>(numbers[i]).value_or(0);
  return rank;
}

// A tag has no history, so `latest` falls back to the highest version that is not above it, and the others go.
json::object remaining_tags(const json::object& tags, const json::object& versions) {
  json::object kept;
  for (const auto& tag : tags) {
    if (tag.value().is_string() && versions.contains(tag.value().get_string())) kept[tag.key()] = tag.value();
  }
  if (kept.contains("latest")) return kept;
  const auto ceiling = rank_of_version(text_at(tags, "latest"));
  const auto merit = [&](const json::key_value_pair& version) {
    const auto rank = rank_of_version(version.key());
    return std::tuple(rank[0], rank <= ceiling, rank);
  };
  kept["latest"] = std::ranges::max_element(versions, {}, merit)->key();
  return kept;
}

using HtmlAttributes = std::map<std::string, std::string>;

std::string from_html(std::string text) {
  for (const auto& [entity, plain] : {std::pair{"&lt;", "<"},
                                      {"&gt;", ">"},
                                      {"&quot;", "\""},
                                      {"&#34;", "\""},
                                      {"&#39;", "'"},
                                      {"&#x27;", "'"},
                                      {"&#43;", "+"},
                                      {"&#61;", "="},
                                      {"&#x3D;", "="},
                                      {"&amp;", "&"}})
    text = sys::replace_all(std::move(text), entity, plain);
  return text;
}

std::string to_html(std::string text) {
  for (const auto& [plain, entity] : {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}})
    text = sys::replace_all(std::move(text), plain, entity);
  return text;
}

std::string_view take_until_any(std::string_view& text, std::string_view ends) {
  const std::string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(taken.size());
  return taken;
}

void skip_any(std::string_view& text, std::string_view skipped) {
  text.remove_prefix(std::min(text.find_first_not_of(skipped), text.size()));
}

// Up to the end of the tag whose name was just read.
HtmlAttributes take_html_attributes(std::string_view& text) {
  HtmlAttributes attributes;
  for (skip_any(text, " \t\r\n/="); !text.empty() && text[0] != '>'; skip_any(text, " \t\r\n/=")) {
    const std::string name = sys::lowercase(take_until_any(text, " \t\r\n/=>"));
    std::string_view value;
    skip_any(text, " \t\r\n");
    if (text.starts_with('=')) {
      skip_any(text, "= \t\r\n");
      const std::string_view quote = text.substr(0, text.starts_with('"') || text.starts_with('\'') ? 1 : 0);
      text.remove_prefix(quote.size());
      value = take_until_any(text, quote.empty() ? " \t\r\n>" : quote);
      text.remove_prefix(std::min(quote.size(), text.size()));
    }
    attributes.try_emplace(name, from_html(std::string(value)));
  }
  return attributes;
}

// Nothing unless it leads to a file that pip would install.
std::optional<Release> python_release(const Link& page, std::string_view reference, std::string_view date) {
  auto link = page.follow(reference);
  const std::string path = link ? plan::percent_decoded(link->path) : "";
  if (!python_file_of(path)) return std::nullopt;
  return Release{path.substr(path.rfind('/') + 1), release_date(date), {std::move(*link)}};
}

std::string html_anchor(const Release& release, const HtmlAttributes& attributes) {
  std::string line = sys::format("<a href=\"{}\"", to_html(release.files[0].text()));
  for (const auto& [name, value] : attributes) {
    if (name.starts_with("data-") && name.find_first_of("\"'<") == std::string::npos)
      line += sys::format(" {}=\"{}\"", name, to_html(value));
  }
  return sys::format("{}>{}</a><br>\n", line, to_html(release.name));
}

void finish_html(Listing& listing) {
  listing.content_type = "text/html; charset=utf-8";
  listing.text = sys::format("<!DOCTYPE html>\n<html><body>\n{}</body></html>\n", listing.text);
}

Listing read_simple_html(std::string_view text, Link page, const Cutoff& cutoff) {
  Listing listing;
  for (take_until_any(text, "<"); !text.empty(); take_until_any(text, "<")) {
    text.remove_prefix(text.starts_with("<!--") ? std::min(text.find("-->"), text.size()) : 1);
    const std::string tag = sys::lowercase(take_until_any(text, " \t\r\n/><"));
    if (tag != "a" && tag != "base") continue;
    HtmlAttributes attributes = take_html_attributes(text);
    if (tag == "base") page = page.follow(attributes["href"]).value_or(page);
    const auto date = attributes.find("data-upload-time");
    auto release = tag == "a" ? python_release(page, attributes["href"], date == attributes.end() ? "" : date->second)
                              : std::nullopt;
    if (!release) continue;
    if (release->exists_before(cutoff)) listing.text += html_anchor(*release, attributes);
    listing.releases.push_back(std::move(*release));
  }
  finish_html(listing);
  return listing;
}

// For a client that reads no JSON.
std::string anchor_of_json(Release release, const json::object& file) {
  HtmlAttributes attributes;
  for (const char* key : {"requires-python", "upload-time", "yanked"}) {
    const json::value* value = file.if_contains(key);
    if (value != nullptr && (value->is_string() || *value == true))
      attributes[std::string("data-") + key] = text_at(file, key);
  }
  if (const std::string hash = text_at(object_at(file, "hashes"), "sha256"); !hash.empty())
    release.files[0].fragment = "#sha256=" + hash;
  return html_anchor(release, attributes);
}

}  // namespace

std::optional<int64_t> release_date(std::string_view text) {
  const auto date = plan::parse_time(text);
  return date > 0 ? date : std::nullopt;
}

Listing read_packument(std::string_view text, const Link& page, const plan::Registry& registry,
                       const std::string& package, const Cutoff& cutoff) {
  json::object whole = parse_listing(text);
  const json::object times = std::move(table_in(whole, "time"));
  Listing listing;
  json::object versions;
  json::object kept_times;
  int64_t newest = 0;
  for (auto& entry : table_in(whole, "versions")) {
    if (!entry.value().is_object()) continue;
    const std::string version = entry.key();
    Release release{sys::format("{}@{}", package, version), release_date(text_at(times, version))};
    // A lock file may spell it in the usual way, whatever the registry lists.
    release.files.push_back(
        Link::below(registry, sys::format("{}/-/{}-{}.tgz", package, sys::base_name(package), version)));
    auto tarball = page.follow(text_at(table_in(entry.value().get_object(), "dist"), "tarball"));
    // Its publisher may have chosen the URL, and on the registry's server it would get the login.
    const std::string path = tarball ? plan::percent_decoded(tarball->path) : "";
    if (tarball && npm_package_of(path) == package && path.find("/..") == std::string::npos &&
        tarball->key() != release.files[0].key())
      release.files.push_back(std::move(*tarball));
    if (cutoff && release.exists_before(cutoff)) {
      versions[version] = std::move(entry.value());
      kept_times[version] = times.at(version);
      newest = std::max(newest, *release.date);
    }
    listing.releases.push_back(std::move(release));
  }
  if (!cutoff) listing.text = text;
  if (versions.empty()) return listing;
  // The other members, such as the readme, are the newest version's.
  json::object kept{{"_id", package}, {"name", package}, {"modified", plan::time_text(newest)}};
  kept["dist-tags"] = remaining_tags(table_in(whole, "dist-tags"), versions);
  kept_times["modified"] = plan::time_text(newest);
  kept["time"] = std::move(kept_times);
  kept["versions"] = std::move(versions);
  listing.text = json::serialize(kept);
  return listing;
}

bool may_point_elsewhere(std::string_view packument, const std::string& registry_url) {
  constexpr std::string_view key = "\"tarball\"";
  for (size_t at = packument.find(key); at != std::string_view::npos; at = packument.find(key)) {
    packument.remove_prefix(at + key.size());
    skip_any(packument, " \t\r\n:\"");
    if (!packument.starts_with(registry_url)) return true;
  }
  return false;
}

std::string tags_in(std::string_view packument) {
  json::object whole = parse_listing(packument);
  return json::serialize(table_in(whole, "dist-tags"));
}

std::string manifest_in(std::string_view packument, const std::string& version) {
  json::object whole = parse_listing(packument);
  const std::string tagged = text_at(table_in(whole, "dist-tags"), version);
  const json::value* manifest = table_in(whole, "versions").if_contains(tagged.empty() ? version : tagged);
  return manifest != nullptr ? json::serialize(*manifest) : "";
}

Listing read_simple_page(std::string_view text, const Link& page, bool wants_json, const Cutoff& cutoff) {
  if (!sys::trim(sys::without_byte_order_mark(text)).starts_with('{')) return read_simple_html(text, page, cutoff);
  json::object whole = parse_listing(text);
  if (!whole["files"].is_array()) throw sys::Error("the index's page lists no files");
  Listing listing;
  json::array files;
  std::set<std::string> versions;
  for (auto& entry : whole["files"].get_array()) {
    json::object* file = entry.if_object();
    auto release =
        file != nullptr ? python_release(page, text_at(*file, "url"), text_at(*file, "upload-time")) : std::nullopt;
    if (!release) continue;
    if (release->exists_before(cutoff)) {
      if (!wants_json) listing.text += anchor_of_json(*release, *file);
      (*file)["url"] = release->files[0].text();
      files.push_back(std::move(entry));
      versions.insert(python_file_of(release->name).value().version);
    }
    listing.releases.push_back(std::move(*release));
  }
  if (!wants_json) {
    finish_html(listing);
    return listing;
  }
  whole["files"] = std::move(files);
  if (cutoff && whole.contains("versions")) whole["versions"] = json::array(versions.begin(), versions.end());
  listing.text = json::serialize(whole);
  listing.content_type = "application/vnd.pypi.simple.v1+json";
  return listing;
}

Listing read_crate_index(std::string_view text, const Link& page, const std::string& download_pattern,
                         const Cutoff& cutoff) {
  Listing listing{.content_type = "text/plain"};
  for (skip_any(text, "\r\n"); !text.empty(); skip_any(text, "\r\n")) {
    const std::string_view line = take_until_any(text, "\n");
    const json::object entry = parse_listing(line);
    const std::string crate = text_at(entry, "name");
    const std::string version = text_at(entry, "vers");
    const std::string checksum = text_at(entry, "cksum");
    if (crate.size() + version.size() + checksum.size() > max_install_path_bytes) continue;
    Release release{sys::format("{} {}", crate, version), release_date(text_at(entry, "pubtime"))};
    if (auto file = page.follow(crate_url(download_pattern, crate, version, checksum)))
      release.files.push_back(std::move(*file));
    if (release.exists_before(cutoff)) listing.text.append(line) += '\n';
    listing.releases.push_back(std::move(release));
  }
  return listing;
}

std::string inflated(std::string_view bytes, size_t most_bytes) {
  constexpr int gzip_window = 16 + MAX_WBITS;
  z_stream stream{};
  if (inflateInit2(&stream, gzip_window) != Z_OK) throw sys::Error("cannot inflate a listing");
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = bytes.size();
  std::string text;
  int status = Z_OK;
  for (std::array<char, 65536> block{}; status == Z_OK && text.size() <= most_bytes;) {
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    status = ::inflate(&stream, Z_NO_FLUSH);
    text.append(block.data(), block.size() - stream.avail_out);
  }
  ::inflateEnd(&stream);
  if (text.size() > most_bytes)
    throw sys::Error("the registry's listing is over the limit of " + sys::size_text(most_bytes));
  if (status != Z_STREAM_END) throw sys::Error("the registry's listing is not valid gzip");
  return text;
}

}  // namespace hutch::gateway
