include(CMakePackageConfigHelpers)

# The layout is fixed, because each part finds the others by a relative path.
install(TARGETS hutch EXPORT hutch DESTINATION lib)
install(DIRECTORY include/hutch DESTINATION include)
install(EXPORT hutch NAMESPACE hutch:: FILE hutch-config.cmake DESTINATION lib/cmake/hutch)
write_basic_package_version_file(hutch-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/hutch.pc.in hutch.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/hutch-config-version.cmake" DESTINATION lib/cmake/hutch)
install(FILES "${PROJECT_BINARY_DIR}/hutch.pc" DESTINATION lib/pkgconfig)

install(FILES share/openapi.yaml DESTINATION share/hutch)
install(FILES share/hutch-runner.service DESTINATION lib/systemd/user)
