# shellcheck shell=bash
# What the scripts share. Sourcing it enters the top of the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}

boost_packages=(libboost-dev libboost-url-dev)
# Debian 12's own Boost is too old.
! grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release || boost_packages=(libboost1.81-dev)
build_packages=(
  g++ cmake ninja-build pkg-config scdoc "${boost_packages[@]}" libfmt-dev libtomlplusplus-dev libseccomp-dev libssl-dev
  libsqlite3-dev zlib1g-dev libzstd-dev libsodium-dev libyaml-dev libvterm-dev
)

test_packages=(
  python3-pytest python3-pytest-timeout python3-jsonschema python3-yaml python3-venv
  bubblewrap git git-lfs tmux less curl openssl openssh-client openssh-server postgresql-client postgresql iproute2
  strace gdb make ripgrep socat e2fsprogs chromium golang-go cargo nats-server zsh fish man-db dpkg-dev file
  podman crun uidmap netavark aardvark-dns iptables nftables catatonit busybox-static docker-compose
  ruby rbenv pipx python3-pip default-jdk-headless gh gnupg python3-requests python3-websocket
  skopeo umoci mmdebstrap awscli maven ruby-bundler
  xvfb xclip sway wl-clipboard python3-websockets zstd
  python3-ipykernel python3-matplotlib python3-pandas python3-pil
)

# shellcheck disable=SC2034
lint_packages=(clang-format-19 clang-tidy-19 flake8 mypy shellcheck python3-ipykernel python3-matplotlib python3-pandas)
pytest=(/usr/bin/python3 -m pytest)
[[ ! -v HUTCH_EXPECTED_SKIPS ]] || pytest+=("--expected-skips=$HUTCH_EXPECTED_SKIPS")

# Two halves at once, each in namespaces and on a disk of its own.
test_in_halves() {
  local other status=0
  local -x HUTCH_OWN_DISK=1
  scripts/isolated "${pytest[@]}" --part 2/2 "$@" >build/second-half.log 2>&1 &
  other=$!
  scripts/isolated "${pytest[@]}" --part 1/2 "$@" || status=$?
  wait "$other" || status=$?
  cat build/second-half.log
  return "$status"
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the Debian packages that are missing.
install_packages() {
  local package states missing=()
  if ! command -v dpkg-query >/dev/null; then
    cat >&2 <<END
This is not Debian or Ubuntu, so nothing is installed. Building needs:
  Fedora: gcc-c++ glibc-static libstdc++-static cmake ninja-build pkgconf scdoc boost-devel fmt-devel tomlplusplus-devel
    libseccomp-devel openssl-devel sqlite-devel zlib-devel libsodium-static, and libyaml and libvterm
    built as static libraries
  Arch: gcc cmake ninja pkgconf scdoc boost fmt tomlplusplus libseccomp openssl sqlite zlib, and libsodium, libyaml and
    libvterm built as static libraries
On Debian, this step installs: $*
END
    return
  fi
  states=$(dpkg-query -W -f ' ${Package}=${db:Status-Status} ' "$@" 2>/dev/null || true)
  for package in "$@"; do [[ $states == *" $package=installed "* ]] || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  # A machine that has just started is often updating itself. Only `install` can wait for its lock.
  local said deadline=$((SECONDS + 600))
  until said=$(as_root env LC_ALL=C apt-get update -qq 2>&1); do
    echo "$said" >&2
    [[ $said == *"Could not get lock"* ]] && ((SECONDS < deadline)) || return 1
    sleep 5
  done
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    -o DPkg::Lock::Timeout=600 "${missing[@]}" >&2
}

debian_mirror() {
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sort -u | sed -n 1p
}

# usage: use_suite SUITE ARCHITECTURE DIRECTORY
# Sets `suite_options`, with which apt reads that suite from this machine's mirror, and keeps its lists in DIRECTORY.
use_suite() {
  mkdir -p "$3"/{lists/partial,root}
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $1 main" >"$3/sources.list"
  suite_options=(-o "Dir::Etc::SourceList=$3/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$3/lists"
    -o Dir::State::Status=/dev/null -o "Dir::Cache=$3" -o APT::Sandbox::User=root -o "APT::Architecture=$2"
    -o "APT::Architectures=$2")
  apt-get "${suite_options[@]}" -qq update
}

# usage: unpack_packages DIRECTORY PACKAGE...
# From that suite, into DIRECTORY/root.
unpack_packages() {
  local package
  (cd "$1" && apt-get "${suite_options[@]}" -qq download "${@:2}")
  for package in "$1"/*.deb; do dpkg-deb -x "$package" "$1/root"; done
}

# The newest release, from Debian unstable, with the C library that it needs.
fetch_newest_bubblewrap() {
  local into=$PWD/build/clients/bubblewrap
  install_packages patchelf debian-archive-keyring
  export HUTCH_NEWEST_BWRAP=1
  rm -rf "$into"
  use_suite sid "$(dpkg --print-architecture)" "$into"
  unpack_packages "$into" bubblewrap libc6 libcap2 libselinux1 libpcre2-8-0
  rm -rf "$into"/{lists,*.bin,*.deb}
}

# This machine's proxies and the like. Its hooks would fail in a root that is still empty.
# shellcheck disable=SC2016
use_apt_settings='--setup-hook=apt-config dump --no-empty Acquire | grep -v IndexTargets >"$1/etc/apt/apt.conf.d/90acquire"'

# usage: make_root SUITE DIRECTORY [MMDEBSTRAP_OPTIONS...]
# A fresh Debian, unless it is there.
make_root() {
  [[ ! -d $2 ]] || return 0
  mkdir -p "$(dirname "$2")"
  as_root rm -rf "$2.new"
  as_root mmdebstrap --quiet --variant=apt "$use_apt_settings" "${@:3}" "$1" "$2.new" "$(debian_mirror)"
  as_root mv "$2.new" "$2"
}

# usage: in_root DIRECTORY COMMAND...
# As its root, with this checkout at /checkout. Unlike a chroot, it permits user namespaces.
in_root() {
  as_root mkdir -p "$1/checkout"
  # shellcheck disable=SC2016
  as_root unshare --mount --pid --fork --kill-child bash -ec '
    mount --rbind "$0" "$0"
    mount --bind . "$0/checkout"
    for tree in dev sys; do mkdir -p "$0/$tree" && mount --rbind "/$tree" "$0/$tree"; done
    mkdir -p "$0/proc" "$0/old" && mount -t proc proc "$0/proc"
    cd "$0" && cp /bin/busybox busybox && pivot_root . old && /busybox umount -l /old
    cd /checkout && exec /busybox env -i PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin HOME=/root "$@"' "$@"
}

# The real programs that the tests drive.
install_test_programs() {
  install_packages "${test_packages[@]}"
  command -v npm >/dev/null || install_packages npm
  command -v docker >/dev/null || install_packages docker.io
  command -v docker >/dev/null || install_packages docker-cli
  if ! cmp -s tests/clients/package.json build/clients/installed.json; then
    rm -rf build/clients/node_modules
    mkdir -p build/clients
    cp tests/clients/package.json build/clients/
    npm install --prefix build/clients --no-audit --no-fund --no-package-lock --ignore-scripts --loglevel=error
    # Each of these only links in the binary that came as a package of its own.
    for script in @anthropic-ai/claude-code/install.cjs bun/install.js pnpm/install.js opencode-ai/postinstall.mjs; do
      (cd "build/clients/node_modules/${script%/*}" && node "${script##*/}")
    done
    cp tests/clients/package.json build/clients/installed.json
  fi
  # Debian 12 has neither. Without micromamba, their two tests are counted as skipped.
  if [[ ! -x build/clients/conda/bin/mise ]] && command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$PWD/build/clients/conda" --channel conda-forge mise uv
  fi
  # A current git, apart from those so that it is on no other test's PATH.
  if [[ ! -x build/clients/git/bin/git ]] && command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$PWD/build/clients/git" --channel conda-forge git
  fi
  # MCP's conformance suite needs a newer Node.js than Debian 12 has.
  if [[ ! -x build/clients/node/bin/node ]] && command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$PWD/build/clients/node" --channel conda-forge 'nodejs>=22'
  fi
  # Debian 12's cargo has no sparse registries. This one only fetches, so it needs no linker or standard library.
  if [[ ! -x build/clients/rust/bin/cargo ]] && command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --prefix "$PWD/build/clients/rust" --channel conda-forge --no-deps rust
  fi
  # A small Debian for the tests of images, from this machine's own mirror.
  if [[ ! -f build/clients/debian.tar ]]; then
    local sources
    sources=$(find /etc/apt/sources.list* -type f \( -name sources.list -o -name 'debian.*' \) -size +0 -print -quit)
    # shellcheck disable=SC2016
    as_root mmdebstrap --quiet --variant=apt --skip=output/dev --include=sudo,passwd,git,curl,python3,procps \
      "$use_apt_settings" \
      --customize-hook='cd "$1" && find etc/apt/*.d usr/share/doc usr/share/locale ! -type d ! -name "*mmdebstrap" -delete' \
      "" build/clients/debian.new.tar "$sources"
    mv build/clients/debian.new.tar build/clients/debian.tar
  fi
  if ((EUID == 0)) && ! id hutch-test &>/dev/null; then
    useradd --create-home --shell /bin/bash hutch-test
  fi
}

# usage: prepare_tests [TARGET...]
# Builds those or everything, and meanwhile installs what the tests need.
# shellcheck disable=SC2120
prepare_tests() {
  install_packages "${build_packages[@]}" libgtest-dev librapidcheck-dev
  cmake -B build -DBUILD_TESTING=ON -DHUTCH_WERROR=ON >/dev/null
  cmake --build build --parallel "$(nproc)" --target "${@:-all}" &
  install_test_programs
  wait $!
}
