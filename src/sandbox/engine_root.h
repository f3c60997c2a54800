#pragma once

namespace hutch::sandbox {

// In an image, gives the container engine's mount namespace a root with the host's libraries and settings, which the
// plan has put in `plan::engine_root`. All else is the view's, at the same paths, so that `-v` finds it.
void enter_engine_root();

}  // namespace hutch::sandbox
