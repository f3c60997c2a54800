#include "runner/templates/uploads.h"

#include "runner/e2b/sandboxes.h"
#include "runner/templates/names.h"

namespace hutch::runner::templates {
namespace {

constexpr uint64_t most_archive_bytes = uint64_t{4} << 30;
constexpr uint64_t most_upload_bytes = uint64_t{16} << 30;
constexpr size_t most_uploads = 20'000;
// A link lasts this long, and an archive that was asked for so recently is kept for the build that follows.
constexpr Milliseconds upload_time = std::chrono::hours(1);

}  // namespace

Uploads::Uploads(const Service& service, const e2b::Peers& peers)
    : service_(service), peers_(peers), folder_(service.real_state_directory / "uploads") {
  for (const auto& entry : sys::list_directory(folder_)) {
    if (!is_hex(entry.name)) ::unlink((folder_ / entry.name).c_str());
  }
}

void Uploads::check_hash(const std::string& hash) {
  if (hash.size() != 64 || !is_hex(hash))
    throw ApiError(400, "bad_request", "the hash of a step's files must be SHA-256, in lower-case hex digits");
}

std::string Uploads::signature(const std::string& runner, const std::string& hash, int64_t expiry) const {
  return service_.token.value().derived(sys::format("upload {} {} {}", hash, expiry, runner));
}

boost::json::object Uploads::link(const std::string& hash, const Request& request) {
  check_hash(hash);
  const int64_t expiry = unix_milliseconds() + upload_time.count();
  const bool is_secure = service_.identity != nullptr || request.field("x-forwarded-proto") == "https";
  const std::string url = sys::format("{}://{}/templates/uploads/{}/{}?expires={}&signature={}",
                                      is_secure ? "https" : "http", sys::as_utf8(request.field("host")), service_.name,
                                      hash, expiry, signature(service_.name, hash, expiry));
  const std::scoped_lock lock(mutex_);
  return {{"present", ::utimensat(AT_FDCWD, (folder_ / hash).c_str(), nullptr, 0) == 0}, {"url", url}};
}

sys::Fd Uploads::open(const std::string& hash) const { return sys::try_open(AT_FDCWD, folder_ / hash, O_RDONLY); }

bool Uploads::is_upload(const Request& request) {
  // A request for a sandbox's port is that server's, whatever its path.
  return request.method == "PUT" && request.path.size() == 4 && request.path[0] == "templates" &&
         request.path[1] == "uploads" && request.query.contains("signature") &&
         !request.fields.contains("e2b-sandbox-id");
}

std::optional<Reply> Uploads::receive(const Request& request, http::Stream& connection) {
  const std::string& runner = request.path.at(2);
  const std::string& hash = request.path.at(3);
  check_hash(hash);
  const int64_t expiry = sys::parse_number<int64_t>(request.parameter("expires")).value_or(0);
  if (!is_same_secret(request.parameter("signature"), signature(runner, hash, expiry)) || expiry < unix_milliseconds())
    throw ApiError(401, "unauthorized", "the link is not valid, or has expired; ask for another");
  if (runner != service_.name) {
    const std::vector<Member> members = peers_.around(request);
    const auto owner = std::ranges::find(members, runner, &Member::name);
    if (owner == members.end()) throw ApiError(502, "unreachable", "the link's runner has gone; build again");
    e2b::Peers::forward(*owner, connection);
    return std::nullopt;
  }
  const auto bytes = sys::parse_number<uint64_t>(request.field("content-length"));
  if (!bytes) throw ApiError(411, "bad_request", "an upload needs a Content-Length");
  reserve(*bytes);
  const std::shared_ptr<void> afterwards(nullptr, [&](void*) {
    const std::scoped_lock lock(mutex_);
    incoming_bytes_ -= *bytes;
  });
  store(hash, connection);
  return Reply{.body = "{}"};
}

// Those that were asked for longest ago give way.
void Uploads::reserve(uint64_t bytes) {
  if (bytes > most_archive_bytes) {
    throw ApiError(
        413, "too_large",
        sys::format("an archive has at most {}; copy the files in several steps", sys::size_text(most_archive_bytes)));
  }
  const std::scoped_lock lock(mutex_);
  sys::make_directories(folder_);
  std::multimap<int64_t, std::pair<std::string, uint64_t>> stored;
  uint64_t total = incoming_bytes_ + bytes;
  for (const auto& entry : sys::list_directory(folder_)) {
    const auto status = is_hex(entry.name) ? sys::try_lstat(folder_ / entry.name) : std::nullopt;
    if (!status) continue;
    stored.emplace(sys::nanoseconds(status->st_mtim) / 1'000'000, std::pair(entry.name, status->st_size));
    total += status->st_size;
  }
  for (; total > most_upload_bytes || stored.size() >= most_uploads; stored.erase(stored.begin())) {
    if (stored.empty() || stored.begin()->first + upload_time.count() > unix_milliseconds()) {
      throw ApiError(507, "too_large",
                     sys::format("the last hour's uploads have reached {} or {} archives; try again later",
                                 sys::size_text(most_upload_bytes), most_uploads));
    }
    const auto& [name, size] = stored.begin()->second;
    ::unlink((folder_ / name).c_str());
    total -= size;
  }
  incoming_bytes_ += bytes;
}

// Whole or not at all.
void Uploads::store(const std::string& hash, http::Stream& connection) const {
  const sys::Path partial = folder_ / ("partial-" + e2b::new_id());
  try {
    const sys::Fd file = sys::open_file(partial, O_WRONLY | O_CREAT | O_EXCL, 0600);
    for (std::string_view piece; !(piece = connection.read()).empty();) sys::write_all(file.get(), piece);
    sys::must("store the upload", ::fsync, file.get());
    sys::must("store the upload", ::rename, partial.c_str(), (folder_ / hash).c_str());
  } catch (const std::exception&) {
    ::unlink(partial.c_str());
    throw;
  }
}

}  // namespace hutch::runner::templates
