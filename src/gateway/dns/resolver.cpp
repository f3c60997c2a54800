#include "gateway/dns/resolver.h"

#include <netdb.h>

#include <boost/asio/post.hpp>
#include <thread>

#include "sys/error.h"

namespace hutch::gateway {
namespace {

struct LookupResult {
  std::vector<sys::Address> addresses;
  int error = 0;  // An errno, if the fault is ours and not the name's.
};

LookupResult ask_host(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  errno = 0;
  if (::getaddrinfo(host.c_str(), nullptr, &hints, &first) != 0) return {.error = errno == EMFILE ? EMFILE : 0};
  LookupResult answer;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    ::getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    if (const auto address = sys::Address::parse(text.data())) answer.addresses.push_back(*address);
  }
  ::freeaddrinfo(first);
  return answer;
}

}  // namespace

struct Resolver::Lookup {
  explicit Lookup(http::asio::io_context& io) : answered(io, Clock::time_point::max()) {}

  http::asio::steady_timer answered;
  LookupResult answer;
};

std::shared_ptr<Resolver::Lookup> Resolver::begin_lookup(const std::string& host) {
  constexpr size_t most_lookups = 256;
  if (const auto known = pending_.find(host); known != pending_.end()) return known->second;
  if (pending_.size() == most_lookups) throw sys::Error(sys::format("over {} names are being looked up", most_lookups));
  // Detached, since nothing can interrupt getaddrinfo. The gateway exits without destroying anything.
  std::thread([this, host] {
    http::asio::post(io_, [this, host, answer = ask_host(host)] {
      const auto lookup = std::move(pending_.extract(host).mapped());
      lookup->answer = answer;
      lookup->answered.expires_at(Clock::time_point::min());
    });
  }).detach();
  return pending_[host] = std::make_shared<Lookup>(io_);
}

http::Task<std::vector<sys::Address>> Resolver::resolve(std::string host) {
  if (const auto literal = sys::Address::parse(host)) co_return std::vector<sys::Address>(1, *literal);
  if (Clock::now() > recent_until_) {
    recent_.clear();
    recent_until_ = Clock::now() + std::chrono::seconds(1);
  }
  if (const auto known = recent_.find(host); known != recent_.end()) co_return known->second;
  const auto lookup = begin_lookup(host);
  http::ErrorCode ignored;
  co_await lookup->answered.async_wait(http::into(ignored));
  if (lookup->answer.error != 0) sys::fail("look up " + host, lookup->answer.error);
  if (!lookup->answer.addresses.empty()) recent_[host] = lookup->answer.addresses;
  co_return lookup->answer.addresses;
}

}  // namespace hutch::gateway
