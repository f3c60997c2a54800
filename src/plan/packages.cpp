#include "plan/packages.h"

#include <algorithm>
#include <array>
#include <chrono>

namespace hutch::plan {
namespace {

bool names_loopback(const std::string& host) { return sys::is_one_of(host, {"localhost", "127.0.0.1", "::1"}); }

// `shape` has a 9 for each digit.
bool starts_like(std::string_view text, std::string_view shape) {
  return text.size() >= shape.size() && std::ranges::equal(text.substr(0, shape.size()), shape, [](char c, char like) {
           return like == '9' ? c >= '0' && c <= '9' : c == like;
         });
}

int digits_at(std::string_view text, size_t at, size_t count = 2) {
  return sys::parse_number<int>(text.substr(at, count)).value_or(0);
}

// Since midnight in UTC.
std::optional<int64_t> parse_time_of_day(std::string_view text) {
  if (!starts_like(text, "99:99:99") || digits_at(text, 0) > 23 || digits_at(text, 3) > 59 || digits_at(text, 6) > 60)
    return std::nullopt;
  const int64_t seconds = (digits_at(text, 0) * 3600) + (digits_at(text, 3) * 60) + digits_at(text, 6);
  text.remove_prefix(8);
  if (text.starts_with('.')) text.remove_prefix(std::min(text.find_first_not_of("0123456789", 1), text.size()));
  if (text.empty() || text == "Z" || text == "z") return seconds;
  if (text.size() != 6 || (!starts_like(text, "+99:99") && !starts_like(text, "-99:99"))) return std::nullopt;
  const int64_t offset = (digits_at(text, 1) * 3600) + (digits_at(text, 4) * 60);
  return text[0] == '+' ? seconds - offset : seconds + offset;
}

}  // namespace

std::string_view name_of(Ecosystem ecosystem) {
  constexpr auto names =
      std::to_array<std::string_view>({"npm", "python", "cargo", "go", "go-checksums", "ruby", "maven"});
  return names.at(static_cast<size_t>(ecosystem));
}

bool Endpoint::is_at(const std::string& other_host, uint16_t other_port) const {
  return (other_port == 0 || other_port == port) &&
         (other_host == host || (is_localhost() && names_loopback(other_host)));
}

bool Endpoint::is_localhost() const { return names_loopback(host); }

std::string Endpoint::authority() const {
  const std::string text = rules::host_port_text(host, port);
  return port == (tls ? 443 : 80) ? text.substr(0, text.rfind(':')) : text;
}

const Registry* Packages::registry_at(const std::string& host, uint16_t port) const {
  const auto found =
      std::ranges::find_if(registries, [&](const Registry& one) { return one.server.is_at(host, port); });
  return found == registries.end() ? nullptr : &*found;
}

std::optional<int64_t> parse_time(std::string_view text) {
  using namespace std::chrono;
  if (!starts_like(text, "9999-99-99")) return std::nullopt;
  const year_month_day date(year(digits_at(text, 0, 4)), month(digits_at(text, 5)), day(digits_at(text, 8)));
  if (!date.ok()) return std::nullopt;
  const int64_t midnight = sys_seconds(sys_days(date)).time_since_epoch().count();
  if (text.size() == 10) return midnight;
  const auto rest =
      text[10] == 'T' || text[10] == 't' || text[10] == ' ' ? parse_time_of_day(text.substr(11)) : std::nullopt;
  return rest ? std::optional(midnight + *rest) : std::nullopt;
}

std::string time_text(int64_t seconds) {
  // Not gmtime, which first loads the time zone.
  using namespace std::chrono;
  const sys_seconds moment{std::chrono::seconds(seconds)};
  const year_month_day date(floor<days>(moment));
  const hh_mm_ss time(moment - floor<days>(moment));
  return sys::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), time.hours().count(),
                     time.minutes().count(), time.seconds().count());
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = text[i] == '%' && i + 2 < text.size()
                          ? sys::parse_number<unsigned char>(text.substr(i + 1, 2), 16)
                          : std::nullopt;
    decoded += byte ? static_cast<char>(*byte) : text[i];
    if (byte) i += 2;
  }
  return decoded;
}

}  // namespace hutch::plan
