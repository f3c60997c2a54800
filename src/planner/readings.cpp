#include "planner/readings.h"

#include "ipc/wire.h"

namespace hutch::planner {

ipc::ReaderMessage Readings::recall_message(const ipc::ReaderMessage& question) {
  if (!kept_) kept_ = load();
  const std::string key = ipc::encode(question);
  if (!kept_->contains(key)) {
    kept_->emplace(key, ipc::encode(readers.exchange(question)));
    has_news_ = true;
  }
  return ipc::decode<ipc::ReaderMessage>(used_[key] = kept_->at(key));
}

// Another build may know more secrets.
std::string Readings::release() const { return std::to_string(files_.inspect(executable_).changed); }

Readings::Encoded Readings::load() const try {
  const std::string bytes = memo_file.empty() ? "" : files_.read(memo_file, most_kept).value_or("");
  if (bytes.empty()) return {};
  ipc::WireReader reader(bytes);
  std::string made_by;
  Encoded answers;
  reader(made_by, answers);
  return made_by == release() ? answers : Encoded{};
} catch (const sys::Error&) {
  return {};
}

std::optional<plan::Memo> Readings::memo() const {
  if (!has_news_ || memo_file.empty()) return std::nullopt;
  ipc::WireWriter writer;
  writer(release(), used_);
  std::string bytes = writer.take();
  return bytes.size() > most_kept ? std::nullopt : std::optional(plan::Memo{memo_file, std::move(bytes)});
}

}  // namespace hutch::planner
