#pragma once

#include "gateway/packages/links.h"

// Reads what a registry lists for one package, and writes it anew without what a cut-off hides.
namespace hutch::gateway {

// Inflated. JSON may nest 64 levels deep.
constexpr size_t max_listing_bytes = size_t{128} << 20;

// In seconds since 1970. Without one, everything exists.
using Cutoff = std::optional<int64_t>;

struct Release {
  std::string name;  // For people.
  std::optional<int64_t> date;
  std::vector<Link> files;

  [[nodiscard]] bool exists_before(const Cutoff& cutoff) const { return !cutoff || (date && *date < *cutoff); }
};

struct Listing {
  std::string text;  // Empty if no version is left.
  std::string content_type = "application/json";
  std::vector<Release> releases;  // The hidden ones too.
};

// Registries write the start of an epoch where they know no date.
std::optional<int64_t> release_date(std::string_view text);

// These throw sys::Error at what is no such listing. `page` is where it came from.
Listing read_packument(std::string_view text, const Link& page, const plan::Registry& registry,
                       const std::string& package, const Cutoff& cutoff);
Listing read_simple_page(std::string_view text, const Link& page, bool wants_json, const Cutoff& cutoff);
Listing read_crate_index(std::string_view text, const Link& page, const std::string& download_pattern,
                         const Cutoff& cutoff);

// False if a look at its text shows that all of a packument's tarballs are below that URL.
bool may_point_elsewhere(std::string_view packument, const std::string& registry_url);
// Of a packument: its tags, or the manifest of a version or a tag. Empty if it has none.
std::string tags_in(std::string_view packument);
std::string manifest_in(std::string_view packument, const std::string& version);

// Throws sys::Error unless it is gzip, of at most `most_bytes` when inflated.
std::string inflated(std::string_view bytes, size_t most_bytes);

}  // namespace hutch::gateway
