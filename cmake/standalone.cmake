# CPack runs this once the files are staged: the tarball gets the helpers that need no library.
if(CPACK_GENERATOR STREQUAL TGZ)
  file(GLOB helpers "${CPACK_HUTCH_STANDALONE}/*")
  if(NOT helpers)
    message(FATAL_ERROR "The tarball needs OpenSSL, SQLite and zlib as static libraries; install them, or use cpack -G DEB")
  endif()
  # The engine is static already, and stays.
  list(TRANSFORM helpers REPLACE ".*/" "${CPACK_TEMPORARY_DIRECTORY}/libexec/hutch/" OUTPUT_VARIABLE staged)
  file(REMOVE ${staged})
  file(COPY ${helpers} DESTINATION "${CPACK_TEMPORARY_DIRECTORY}/libexec/hutch")
endif()
