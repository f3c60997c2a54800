#pragma once

#include <set>

#include "planner/image/source.h"

// All that an import asks of skopeo and umoci. Only the download runs outside a sandbox.
namespace hutch::supervisor {

// What an OCI layout says of its image.
struct ImageDescription {
  struct Layer {
    std::string blob;  // The digest of the packed file.
    std::string media_type;
    uint64_t size = 0;
    std::string content;  // The digest of its tar, which OCI calls the diff id.
  };

  sys::Path layout;
  std::string digest;  // Of the configuration.
  std::string environment;
  std::vector<Layer> layers;  // Bottom first.
};

class ImageTools {
 public:
  // For a reference, this asks the registry what it stands for. Nothing but `staging` is written.
  ImageTools(const planner::ImageSource& source, const planner::Site& site, sys::Path staging,
             const std::optional<plan::SubordinateIds>& ids);

  // The reference that fetches this very image, if there is one.
  [[nodiscard]] const std::string& origin() const { return origin_; }

  // Copies all of the image but the blobs that are `spared`.
  ImageDescription fetch(const std::set<std::string>& spared);
  // Makes the tars of these layers ready for `unpack`. Throws unless each has the digest that the image gives it.
  void decompress(const ImageDescription& image, const std::vector<ImageDescription::Layer>& layers);
  // Applies those tars to an overlay of `below`, top first, so that the folder `files` becomes the next layer of it.
  void unpack(const Strings& contents, const sys::Paths& below, const sys::Path& files);

 private:
  sys::Path new_folder();
  void run_outside(const Strings& arguments, const sys::Path& directory, int output) const;
  void run_inside(const planner::Steps& mounts, const Strings& command) const;

  const planner::ImageSource& source_;
  const planner::Site& site_;
  sys::Path staging_;
  sys::Path tars_;  // No sandbox can write here.
  std::string skopeo_;
  std::string umoci_;
  std::string origin_;
  plan::Plan bench_;  // A sandbox that has the two tools, and nothing of the user's.
  int folders_ = 0;
};

}  // namespace hutch::supervisor
