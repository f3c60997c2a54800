#pragma once

#include "planner/files/base_view.h"
#include "planner/files/layout.h"

// What the view of a guest has of its own.
namespace hutch::planner {

plan::Guest guest_kind(const Policy& policy, const Site& site);

// A machine has its homes and temporary folders in its root. Any other guest gets a folder for each.
BaseView with_guest_folders(BaseView base, const Policy& policy, const Site& site);

// The runner hides its own files from every sandbox. Where there is nothing to hide, the cover would only name them.
void drop_idle_covers(std::vector<Restrictions::Target>& hidden, const Policy& policy, const Site& site,
                      const Layout& granted);

// For finished steps: moves the temporary folders into the guest's state, and gives it a boot id. Until then they are
// planned as empty, so that no path of the host's is looked up in what the guest wrote.
void finish_guest_view(Steps& steps, const Policy& policy, const Site& site);

}  // namespace hutch::planner
