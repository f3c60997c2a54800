#include "sandbox/network.h"

#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "sys/error.h"
#include "sys/files.h"
#include "sys/process.h"

namespace hutch::sandbox {
namespace {

using plan::Listener;

void add_local_address(int netlink, const sys::Address& address, unsigned prefix_bits) {
  const std::string words = sys::format("add {} to the loopback device", address.text());
  const sys::Action action(words, sys::Fault::loopback);
  const size_t size = address.is_v4() ? 4 : 16;
  struct {
    nlmsghdr header;
    ifaddrmsg message;
    rtattr attribute;
    std::array<uint8_t, 16> bytes;
  } request{};
  request.header = {.nlmsg_len = static_cast<uint32_t>(sizeof request - 16 + size),
                    .nlmsg_type = RTM_NEWADDR,
                    .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE};
  request.message = {.ifa_family = static_cast<uint8_t>(address.family()),
                     .ifa_prefixlen = static_cast<uint8_t>(prefix_bits),
                     .ifa_flags = IFA_F_NODAD,
                     .ifa_index = 1};
  request.attribute = {.rta_len = static_cast<uint16_t>(RTA_LENGTH(size)), .rta_type = IFA_LOCAL};
  std::memcpy(request.bytes.data(), &address.bytes.at(16 - size), size);
  sys::must(action, ::send, netlink, &request, request.header.nlmsg_len, 0);
  struct {
    nlmsghdr header;
    nlmsgerr result;
  } reply{};
  sys::must(action, ::recv, netlink, &reply, sizeof reply, 0);
  if (reply.result.error != 0) sys::fail(action, -reply.result.error);
}

std::vector<sys::Fd> configure(const plan::NetworkPlan& network, int netlink) {
  add_local_address(netlink, sys::Address::v4(plan::gateway_address), plan::stub_range_bits);
  if (network.first_name_address != plan::NetworkPlan().first_name_address)
    add_local_address(netlink, network.first_name_address, plan::named_range_bits);
  // The gateway will listen on ports 80 and 443 after every capability is gone.
  if (!network.rules.allow.empty()) sys::write_to("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
  std::vector<sys::Fd> sockets;
  for (const auto& listener : network.listeners) {
    if (listener.on_host()) continue;
    if (listener.role == Listener::Role::direct && rules::scope_of(listener.address) != rules::Scope::loopback) {
      add_local_address(netlink, listener.address, listener.address.is_v4() ? 32 : 128);
    }
    sockets.push_back(sys::open_socket(listener.address.family(),
                                       listener.role == Listener::Role::dns_udp ? SOCK_DGRAM : SOCK_STREAM));
    const int on = 1;  // Where IPv6 is turned off there is no ::1, and nobody will call.
    if (!listener.address.is_v4())
      sys::must("prepare a socket", ::setsockopt, sockets.back().get(), IPPROTO_IP, IP_FREEBIND, &on, sizeof on);
    sys::serve_on(sockets.back().get(), listener.address, listener.port);
  }
  return sockets;
}

void bring_up_loopback(int socket) {
  ifreq request{};
  std::string_view("lo").copy(request.ifr_name, 2);
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  sys::must({"bring up the loopback device", sys::Fault::loopback}, ::ioctl, socket, SIOCSIFFLAGS, &request);
}

}  // namespace

Network create_network(const plan::NetworkPlan& plan, int owner_pidfd) {
  Network network;
  sys::run_in_borrowed_process([&] {
    if (owner_pidfd >= 0) sys::must("enter the sandbox's user namespace", ::setns, owner_pidfd, CLONE_NEWUSER);
    sys::must({"create a network namespace", sys::Fault::namespaces}, ::unshare, CLONE_NEWNET);
    const sys::Fd netlink = sys::open_socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    network.handle = sys::Fd(sys::must("open the network namespace", ::ioctl, netlink.get(), SIOCGSKNS));
    bring_up_loopback(netlink.get());
    if (!plan.listeners.empty()) network.listeners = configure(plan, netlink.get());
  });
  return network;
}

}  // namespace hutch::sandbox
