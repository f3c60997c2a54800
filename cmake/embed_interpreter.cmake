# Writes OUTPUT, a C++ file that holds the text of the code interpreter's files in DIRECTORY.
file(GLOB files "${DIRECTORY}/*.py" "${DIRECTORY}/*.sh")
foreach(file IN LISTS files)
  get_filename_component(name "${file}" NAME)
  file(READ "${file}" text)
  string(APPEND entries "    {\"${name}\", R\"file(${text})file\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include <array>
#include \"runner/e2b/interpreter_files.h\"
namespace hutch::runner::e2b {
std::span<const InterpreterFile> interpreter_files() {
  static constexpr auto files = std::to_array<InterpreterFile>({
${entries}  });
  return files;
}
}
")
