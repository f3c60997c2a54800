#include "runner/e2b/transfers.h"

#include "http/base64.h"
#include "runner/e2b/file_calls.h"
#include "runner/e2b/guest_commands.h"
#include "sys/path.h"

namespace hutch::runner::e2b {
namespace {

// Only one range, as `bytes=FIRST-LAST` with either left out. Any other gets all of the file.
std::optional<std::pair<uint64_t, uint64_t>> range_in(const std::string& field, uint64_t size) {
  const size_t dash = field.find('-');
  if (!field.starts_with("bytes=") || dash == std::string::npos) return std::nullopt;
  const auto first = sys::parse_number<uint64_t>(field.substr(6, dash - 6));
  const auto last = sys::parse_number<uint64_t>(field.substr(dash + 1));
  if (first ? !last && dash + 1 != field.size() : !last || dash != 6) return std::nullopt;
  const uint64_t start = first ? *first : size - std::min(size, *last);
  const uint64_t end = first && last && *last < size ? *last + 1 : size;
  if (start >= end) throw ApiError(416, "bad_request", sys::format("the file has {} bytes", size));
  return std::pair(start, end);
}

void send_packed(int file, http::Stream& connection, Reply head) {
  head.fields["Content-Encoding"] = "gzip";
  connection.begin(head.content_type, head.fields);
  Gzip gzip(Gzip::Way::pack);
  const Sink send = [&](std::string_view piece) { connection.send(piece); };
  std::string block(size_t{256} * 1024, '\0');
  while (const ssize_t size = sys::must("read the file", ::read, file, block.data(), block.size())) {
    if (!connection.is_open()) return;
    gzip.feed(std::string_view(block).substr(0, size), send);
  }
  gzip.finish(send);
  connection.end();
}

class Upload {
 public:
  Upload(const Inside& sandbox, const Request& request, const http::Stream& connection, uint64_t quota)
      : agent_(*sandbox.agent), connection_(connection), quota_(quota) {
    wanted_ = with_defaults(sandbox.spec, {.kind = ipc::FileCall::Kind::write, .user = request.parameter("username")});
    constexpr std::string_view prefix = "x-metadata-";
    size_t bytes = 0;
    for (const auto& [name, value] : request.fields) {
      if (!name.starts_with(prefix)) continue;
      wanted_.metadata[name.substr(prefix.size())] = value;
      bytes += name.size() + value.size();
    }
    if (bytes > 4096) throw ApiError(400, "too_large", "a file's metadata has at most 4096 bytes");
  }

  void begin(const std::string& path) {
    constexpr size_t most_files = 10'000;
    if (path.empty())
      throw ApiError(400, "bad_request", "name the file, in the parameter path or as the part's file name");
    if (written.size() == most_files)
      throw ApiError(413, "too_large", sys::format("one request writes at most {} files", most_files));
    wanted_.path = path;
    OpenedFile opened = open_inside(agent_, wanted_, connection_);
    file_ = std::move(opened.file);
    const std::string place = sys::as_utf8(opened.entry.path);
    boost::json::object entry{{"name", sys::base_name(place)}, {"type", "file"}, {"path", place}};
    if (!wanted_.metadata.empty()) entry["metadata"] = json_of(wanted_.metadata);
    written.push_back(std::move(entry));
  }

  void skip() { file_.reset(); }

  void write(std::string_view bytes) try {
    ++agent_.activity;
    total_ += bytes.size();
    if (quota_ != 0 && total_ > quota_) throw sys::Error("the upload is over the runner's --agent-disk", EDQUOT);
    if (file_) sys::write_all(file_.get(), bytes);
  } catch (const sys::Error& error) {
    throw file_error(error.code(), error.what());
  }

  boost::json::array written;

 private:
  const Agent& agent_;
  const http::Stream& connection_;
  uint64_t quota_;
  uint64_t total_ = 0;
  ipc::FileCall wanted_;
  sys::Fd file_;
};

}  // namespace

SignedUrl SignedUrl::of(const Request& request) {
  return {sys::format("{}:{}:{}", request.parameter("path"), request.method == "POST" ? "write" : "read",
                      request.parameter("username")),
          request.parameter("signature_expiration"), request.parameter("signature")};
}

bool SignedUrl::is_signed_with(const std::string& access_token) const {
  std::string expected =
      "v1_" + http::to_base64(sha256(sys::format("{}:{}{}{}", claim, access_token, expiry.empty() ? "" : ":", expiry)));
  std::erase(expected, '=');
  return is_same_secret(expected, signature);
}

bool SignedUrl::has_expired() const {
  return !expiry.empty() && sys::parse_number<int64_t>(expiry).value_or(0) < unix_milliseconds() / 1000;
}

std::optional<AgentRecord> signer_of(const Sandboxes& sandboxes, const SignedUrl& url) {
  for (auto& record : sandboxes.all()) {
    if (url.is_signed_with(sandboxes.access_token(record.spec))) return std::move(record);
  }
  return std::nullopt;
}

void download(const Inside& sandbox, const Request& request, http::Stream& connection) {
  const ipc::FileCall wanted{
      .kind = ipc::FileCall::Kind::read, .path = request.parameter("path"), .user = request.parameter("username")};
  const OpenedFile opened = open_inside(*sandbox.agent, with_defaults(sandbox.spec, wanted), connection);
  const auto size = static_cast<uint64_t>(sys::stat_of(opened.file.get()).st_size);
  // A browser must not take it for a page of the API's own.
  Reply head{.content_type = "application/octet-stream",
             .fields = {{"X-Content-Type-Options", "nosniff"}, {"Accept-Ranges", "bytes"}}};
  const auto range = range_in(request.field("range"), size);
  // Most clients accept gzip among others, and would only be slowed down by it.
  if (!range && request.field("accept-encoding") == "gzip") {
    send_packed(opened.file.get(), connection, head);
    return;
  }
  const auto [start, end] = range.value_or(std::pair<uint64_t, uint64_t>(0, size));
  if (range) {
    head.status = 206;
    head.fields["Content-Range"] = sys::format("bytes {}-{}/{}", start, end - 1, size);
  }
  connection.send_file(head, opened.file.get(), start, end - start);
}

Reply upload(const Inside& sandbox, const Request& request, http::Stream& connection, uint64_t quota) {
  const std::string path = request.parameter("path");
  const std::string encoding = request.field("content-encoding");
  if (!sys::is_one_of(encoding, {"", "identity", "gzip"}))
    throw ApiError(400, "bad_request", "the only Content-Encoding is gzip");
  if (quota != 0 && sys::parse_number<uint64_t>(request.field("content-length")).value_or(0) > quota)
    throw ApiError(507, "too_large", "the upload is over the runner's --agent-disk");
  Upload files(sandbox, request, connection, quota);
  Sink sink = [&](std::string_view bytes) { files.write(bytes); };
  std::optional<FormReader> form;
  if (sys::lowercase(request.field("content-type")).starts_with("multipart/form-data")) {
    const auto begin = [&](const FormReader::Part& part) {
      // A URL that was signed for one path opens no other.
      if (part.name == "file" && !path.empty() && !files.written.empty())
        throw ApiError(400, "bad_request", "with the parameter path, a form has one file");
      part.name == "file" ? files.begin(path.empty() ? part.file_name : path) : files.skip();
    };
    form.emplace(request.field("content-type"), begin, sink);
    sink = [&](std::string_view bytes) { form->feed(bytes); };
  } else {
    files.begin(path);
  }
  std::optional<Gzip> gzip;
  if (encoding == "gzip") gzip.emplace(Gzip::Way::unpack);
  for (std::string_view piece; !(piece = connection.read()).empty();) gzip ? gzip->feed(piece, sink) : sink(piece);
  if (gzip) gzip->finish(sink);
  if (form) form->finish();
  return json_reply(200, files.written);
}

}  // namespace hutch::runner::e2b
