name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: node:20-bookworm
      # The tests make namespaces and loop mounts. Container stores can't be on overlayfs, so /tmp is a volume.
      options: --privileged --volume /tmp --volume /proc/sys/kernel:/host-kernel
    steps:
      - uses: actions/checkout@v4
      - name: Permit user namespaces on this throwaway machine
        run: echo 0 > /host-kernel/apparmor_restrict_unprivileged_userns
      - run: .ci/run
        env:
          # The image has no micromamba, and the kernel is the provider's.
          HUTCH_EXPECTED_SKIPS: micromamba|Landlock can't block sockets|a cgroup is available
