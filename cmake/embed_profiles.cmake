# Writes OUTPUT, a C++ file that holds the text of every profile in DIRECTORY.
file(GLOB files "${DIRECTORY}/*.toml")
foreach(file IN LISTS files)
  get_filename_component(name "${file}" NAME_WE)
  file(READ "${file}" text)
  string(APPEND entries "    {\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"config/profile.h\"
namespace hutch::config {
std::span<const BuiltInProfile> built_in_profiles() {
  static constexpr auto profiles = std::to_array<BuiltInProfile>({
${entries}  });
  return profiles;
}
}
")
