include(CMakePackageConfigHelpers)

# The layout is fixed, because each part finds the others by a relative path.
install(TARGETS hutch EXPORT hutch DESTINATION lib)
install(DIRECTORY include/hutch DESTINATION include)
install(EXPORT hutch NAMESPACE hutch:: FILE hutch-config.cmake DESTINATION lib/cmake/hutch)
write_basic_package_version_file(hutch-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/hutch.pc.in hutch.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/hutch-config-version.cmake" DESTINATION lib/cmake/hutch)
install(FILES "${PROJECT_BINARY_DIR}/hutch.pc" DESTINATION lib/pkgconfig)

add_custom_command(OUTPUT hutch.1 hutch-bwrap.1 hutch.bash _hutch hutch.fish options.md
  COMMAND write_manuals "${PROJECT_SOURCE_DIR}/share"
  COMMAND ${SCDOC} < hutch.1.scd > hutch.1
  COMMAND ${SCDOC} < hutch-bwrap.1.scd > hutch-bwrap.1
  DEPENDS write_manuals share/hutch.1.scd share/hutch-bwrap.1.scd)
add_custom_target(manuals ALL DEPENDS hutch.1)
install(FILES "${PROJECT_BINARY_DIR}/hutch.1" "${PROJECT_BINARY_DIR}/hutch-bwrap.1" DESTINATION share/man/man1)
install(FILES "${PROJECT_BINARY_DIR}/hutch.bash" RENAME hutch DESTINATION share/bash-completion/completions)
install(FILES "${PROJECT_BINARY_DIR}/_hutch" DESTINATION share/zsh/vendor-completions)
install(FILES "${PROJECT_BINARY_DIR}/hutch.fish" DESTINATION share/fish/vendor_completions.d)

install(FILES README.md CHANGELOG.md SECURITY.md LICENSE DESTINATION share/doc/hutch)
install(DIRECTORY docs examples DESTINATION share/doc/hutch)
install(DIRECTORY share/apparmor DESTINATION share/hutch)
install(FILES share/openapi.yaml DESTINATION share/hutch)
install(FILES share/hutch-runner.service DESTINATION lib/systemd/user)
