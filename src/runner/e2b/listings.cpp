#include "runner/e2b/listings.h"

#include <boost/url/parse_query.hpp>
#include <boost/url/pct_string_view.hpp>

#include "http/base64.h"
#include "runner/e2b/descriptions.h"

namespace hutch::runner::e2b {
namespace {

// Each name and value is encoded twice over, within a parameter that is encoded itself.
ipc::Labels metadata_in(const std::string& filter) {
  const auto decoded = [](const std::string& text) {
    const auto encoded = boost::urls::make_pct_string_view(text);
    return encoded ? encoded->decode() : text;
  };
  const auto pairs = boost::urls::parse_query(filter);
  if (!pairs) throw ApiError(400, "bad_request", "metadata must look like key=value&other=value, percent-encoded");
  ipc::Labels wanted;
  for (const auto& pair : *pairs) {
    if (!pair.key.empty()) wanted[decoded(pair.key.decode())] = decoded(pair.value.decode());
  }
  return wanted;
}

Reply page_of(std::vector<boost::json::object> items, const char* id_key, int64_t usual_limit, const Peers& peers,
              const Request& request) {
  for (const auto& member : peers.around(request)) {
    try {
      const boost::json::value theirs = boost::json::parse(peers.ask(member, request, std::chrono::seconds(10)).body);
      for (const auto& item : theirs.as_array()) items.push_back(item.as_object());
    } catch (const std::exception& error) {
      sys::tell(sys::format("a list lacks what {} has: {}", member.name, error.what()));
    }
  }
  const auto place = [&](const boost::json::object& item) {
    return Fields(item).text("startedAt") + Fields(item).text(id_key);
  };
  std::map<std::string, boost::json::object> sorted;
  for (auto& item : items) sorted[place(item)].swap(item);
  std::string cursor;
  try {
    cursor = http::from_base64_url(request.parameter("nextToken"));
  } catch (const sys::Error&) {
    throw ApiError(400, "bad_request", "nextToken is not one that a page gave");
  }
  const bool ascends = request.parameter("order") == "asc";
  boost::json::array page;
  for (auto& [key, item] : sorted) {
    if (cursor.empty() || (ascends ? key > cursor : key < cursor)) page.push_back(std::move(item));
  }
  if (!ascends) std::ranges::reverse(page);
  // For another runner one more, so that it can tell whether there are more.
  const int64_t limit =
      Parameters(request, {}).number("limit", usual_limit, 1) + (request.fields.contains(forwarded_field) ? 1 : 0);
  const bool has_more = std::ssize(page) > limit;
  if (has_more) page.resize(limit);
  Reply reply = json_reply(200, page);
  if (has_more) reply.fields["X-Next-Token"] = http::to_base64_url(place(page.back().get_object()));
  return reply;
}

}  // namespace

Reply list_sandboxes(const Sandboxes& sandboxes, const Peers& peers, const Request& request) {
  const bool is_first_version = request.path.size() == 1;
  const ipc::Labels wanted = metadata_in(request.parameter("metadata"));
  Strings states = sys::split(sys::join(Parameters(request, {}).all("state"), ","), ',');
  if (states.empty()) states = is_first_version ? Strings{"running"} : Strings{"running", "paused"};
  if (std::ranges::any_of(states, [](const auto& state) { return state != "running" && state != "paused"; }))
    throw ApiError(400, "bad_request", "state must be running or paused");
  std::vector<boost::json::object> found;
  for (const auto& record : sandboxes.all()) {
    if (!has_all(record.spec.labels, wanted) || record.spec.e2b.contains("build")) continue;
    const Fields summary(summary_of(sandboxes, record));
    if (sys::contains(states, summary.text("state")) &&
        summary.text("startedAt") >= request.parameter("startedAfter") &&
        sys::is_one_of(request.parameter("template"), {"", summary.text("templateID")}))
      found.push_back(summary.members());
  }
  return page_of(std::move(found), "sandboxID", is_first_version ? INT32_MAX : 100, peers, request);
}

Reply list_snapshots(const Snapshots& snapshots, const Peers& peers, const Request& request) {
  std::vector<boost::json::object> found;
  const auto named = snapshots.find(request.parameter("name"));
  for (auto& snapshot : snapshots.all()) {
    if (!Fields(snapshot).flag("is_listed", true) || (!request.parameter("name").empty() && named != snapshot) ||
        !sys::is_one_of(request.parameter("sandboxID"), {"", Fields(snapshot).text("sandboxID")}))
      continue;
    boost::json::object& shown = found.emplace_back();
    for (const char* key : {"snapshotID", "names", "sandboxID", "startedAt"}) shown[key] = snapshot[key];
  }
  return page_of(std::move(found), "snapshotID", 100, peers, request);
}

}  // namespace hutch::runner::e2b
