#include "sandbox/network.h"

#include <linux/fib_rules.h>
#include <linux/filter.h>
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

// One request to the kernel's routing code.
class RoutingRequest {
 public:
  RoutingRequest(uint16_t type, uint16_t flags, const auto& body) : type_(type), flags_(flags) {
    append(&body, sizeof body);
  }

  // Each value is a whole number of words.
  RoutingRequest& with(uint16_t attribute, const void* value, size_t size) {
    const rtattr header{.rta_len = static_cast<uint16_t>(RTA_LENGTH(size)), .rta_type = attribute};
    append(&header, sizeof header);
    append(value, size);
    return *this;
  }
  RoutingRequest& with(uint16_t attribute, uint32_t number) { return with(attribute, &number, sizeof number); }
  RoutingRequest& with(uint16_t attribute, const sys::Address& address) {
    const size_t size = address.is_v4() ? 4 : 16;
    return with(attribute, &address.bytes.at(16 - size), size);
  }

  void send(int netlink, const sys::Action& action) {
    const nlmsghdr header{.nlmsg_len = static_cast<uint32_t>(bytes_.size()),
                          .nlmsg_type = type_,
                          .nlmsg_flags = static_cast<uint16_t>(NLM_F_REQUEST | NLM_F_ACK | flags_)};
    std::memcpy(bytes_.data(), &header, sizeof header);
    sys::must(action, ::send, netlink, bytes_.data(), bytes_.size(), 0);
    struct {
      nlmsghdr header;
      nlmsgerr result;
    } reply{};
    sys::must(action, ::recv, netlink, &reply, sizeof reply, 0);
    if (reply.result.error != 0) sys::fail(action, -reply.result.error);
  }

 private:
  void append(const void* data, size_t size) { bytes_.append(static_cast<const char*>(data), size); }

  uint16_t type_;
  uint16_t flags_;
  std::string bytes_ = std::string(sizeof(nlmsghdr), '\0');
};

void add_local_address(int netlink, const sys::Address& address, unsigned prefix_bits) {
  const std::string words = sys::format("add {} to the loopback device", address.text());
  const ifaddrmsg body{.ifa_family = static_cast<uint8_t>(address.family()),
                       .ifa_prefixlen = static_cast<uint8_t>(prefix_bits),
                       .ifa_flags = IFA_F_NODAD,
                       .ifa_index = 1};
  RoutingRequest(RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, body)
      .with(IFA_LOCAL, address)
      .send(netlink, {words, sys::Fault::loopback});
}

// The gateway will listen on ports 80 and 443 after every capability is gone.
void open_low_ports() { sys::write_to("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"); }

std::vector<sys::Fd> listen_on_all(const std::vector<Listener>& listeners, int netlink) {
  std::vector<sys::Fd> sockets;
  for (const auto& listener : listeners) {
    if (listener.on_host()) continue;
    if (listener.role == Listener::Role::proxy) open_low_ports();
    const bool is_at_any_address = listener.role == Listener::Role::direct || listener.role == Listener::Role::registry;
    if (is_at_any_address && rules::scope_of(listener.address) != rules::AddressScope::loopback) {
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

std::vector<sys::Fd> configure(const plan::NetworkPlan& network, int netlink) {
  add_local_address(netlink, sys::Address::v4(plan::gateway_address), plan::stub_range_bits);
  if (network.first_name_address != plan::NetworkPlan().first_name_address)
    add_local_address(netlink, network.first_name_address, plan::named_range_bits);
  return listen_on_all(network.listeners, netlink);
}

void in_network(int network_namespace, const std::function<void(int netlink)>& job) {
  sys::run_in_borrowed_process([&] {
    sys::enter_owner_of(network_namespace);
    sys::must("enter the sandbox's network", ::setns, network_namespace, CLONE_NEWNET);
    job(sys::open_socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE).get());
  });
}

// The kernel's own resets have no mark. Clients' packets come from the range's first address, which is no name's.
void drop_resets_from_names(int netlink, sys::Address range) {
  range.bytes[15] = 0;
  const auto rule = [](uint16_t type, uint32_t priority, uint8_t source_bits, uint8_t action = FR_ACT_TO_TBL) {
    const fib_rule_hdr body{.family = AF_INET,
                            .src_len = source_bits,
                            .table = static_cast<uint8_t>(action == FR_ACT_TO_TBL ? RT_TABLE_LOCAL : RT_TABLE_UNSPEC),
                            .action = action};
    return RoutingRequest(type, type == RTM_NEWRULE ? NLM_F_CREATE : 0, body).with(FRA_PRIORITY, priority);
  };
  const sys::Action action("add a routing rule");
  rule(RTM_NEWRULE, 1, 0).with(FRA_FWMARK, plan::gateway_mark).send(netlink, action);
  rule(RTM_NEWRULE, 2, 32).with(FRA_SRC, range.plus(1)).send(netlink, action);
  rule(RTM_NEWRULE, 3, plan::named_range_bits, FR_ACT_BLACKHOLE).with(FRA_SRC, range).send(netlink, action);
  rule(RTM_NEWRULE, 4, 0).send(netlink, action);
  rule(RTM_DELRULE, 0, 0).send(netlink, action);  // Until now, it came before all of those.
}

// Keeps the headers of a SYN without ACK, unless it is for the proxy.
void keep_only_first_packets(int socket) {
  std::array<sock_filter, 8> steps{
      {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, plan::gateway_address, 5, 0),
       BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0), BPF_STMT(BPF_LD | BPF_B | BPF_IND, 13),
       BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0x12), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0x02, 0, 1),
       BPF_STMT(BPF_RET | BPF_K, 64), BPF_STMT(BPF_RET | BPF_K, 0)}};
  const sock_fprog program{.len = steps.size(), .filter = steps.data()};
  sys::must("filter a socket", ::setsockopt, socket, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
}

void bring_up_loopback(int socket) {
  ifreq request{};
  std::string_view("lo").copy(request.ifr_name, 2);
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  sys::must({"bring up the loopback device", sys::Fault::loopback}, ::ioctl, socket, SIOCSIFFLAGS, &request);
}

// Returns a routing socket in it.
sys::Fd unshare_network() {
  sys::must({"create a network namespace", sys::Fault::namespaces}, ::unshare, CLONE_NEWNET);
  sys::Fd netlink = sys::open_socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
  bring_up_loopback(netlink.get());
  return netlink;
}

sys::Fd namespace_of_socket(const sys::Fd& socket) {
  return sys::Fd(sys::must("open the network namespace", ::ioctl, socket.get(), SIOCGSKNS));
}

}  // namespace

sys::Fd enter_new_network() { return namespace_of_socket(unshare_network()); }

std::vector<sys::Fd> configure_network(int network_namespace, const plan::NetworkPlan& plan) {
  std::vector<sys::Fd> listeners;
  if (!plan.listeners.empty())
    in_network(network_namespace, [&](int netlink) { listeners = configure(plan, netlink); });
  return listeners;
}

Network create_network(const plan::NetworkPlan& plan, int owner_pidfd) {
  Network network;
  sys::run_in_borrowed_process([&] {
    if (owner_pidfd >= 0) sys::must("enter the sandbox's user namespace", ::setns, owner_pidfd, CLONE_NEWUSER);
    const sys::Fd netlink = unshare_network();
    network.handle = namespace_of_socket(netlink);
    if (!plan.listeners.empty()) network.listeners = configure(plan, netlink.get());
  });
  return network;
}

std::vector<sys::Fd> add_listeners(int network_namespace, const std::vector<Listener>& listeners) {
  std::vector<sys::Fd> sockets;
  if (!listeners.empty())
    in_network(network_namespace, [&](int netlink) { sockets = listen_on_all(listeners, netlink); });
  return sockets;
}

sys::Fd open_socket_inside(int network_namespace, int family) {
  sys::Fd socket;
  in_network(network_namespace, [&](int) { socket = sys::open_socket(family, SOCK_STREAM); });
  return socket;
}

sys::Fd set_tripwire(int network_namespace, const plan::NetworkPlan& plan) {
  sys::Fd tripwire;
  in_network(network_namespace, [&](int) { tripwire = sys::open_socket(AF_INET, SOCK_RAW, IPPROTO_TCP); });
  keep_only_first_packets(tripwire.get());
  // From outside, as the gateway will have to.
  sys::must("mark a socket", ::setsockopt, tripwire.get(), SOL_SOCKET, SO_MARK, &plan::gateway_mark,
            sizeof plan::gateway_mark);
  in_network(network_namespace, [&](int netlink) { drop_resets_from_names(netlink, plan.first_name_address); });
  return tripwire;
}

}  // namespace hutch::sandbox
