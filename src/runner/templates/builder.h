#pragma once

#include "runner/templates/bench.h"
#include "runner/templates/recipe.h"

namespace hutch::runner::templates {

// What the recipe starts from. Throws a 403 or a 404 with the fix, and creates nothing.
Source source_for(const Workshop& workshop, const Recipe& recipe, Build& build);

// The build has succeeded or failed when this returns.
void carry_out(Workshop& workshop, Build& build, const Recipe& recipe, Source source);

}  // namespace hutch::runner::templates
