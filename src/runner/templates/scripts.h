#pragma once

// What the steps of a build run inside, as root where there is one. They need only a POSIX shell and the tools that
// busybox has too. A script's answer is all that it prints.
namespace hutch::runner::templates::scripts {

// It comes before each of the others.
constexpr const char* prelude = R"sh(set -e
PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH
fail() { echo "$*"; exit 1; }
# Sets name, uid, gid and home, for a name or a number.
find_account() {
  while IFS=: read -r name _ uid gid _ home _ || [ -n "$name" ]; do
    if [ "$name" = "$1" ] || [ "$uid" = "$1" ]; then return 0; fi
  done < /etc/passwd
  return 1
}
# As chown takes it. With no group, it is the account's own.
owner_of() {
  case $1 in
    *:*) echo "$1" ;;
    *) if find_account "$1"; then echo "$uid:$gid"; else echo "$1:$1"; fi ;;
  esac
}
# Sets path to $3, as the user $1 means it in the folder $2, or else at home.
locate() {
  find_account "${1%%:*}" || home=/
  case $3 in
    /*) path=$3 ;;
    '~' | '~/'*) path=$home${3#?} ;;
    *) path=${2:-$home}/$3 ;;
  esac
}
make_folder() {
  if [ -d "$2" ]; then return 0; fi
  make_folder "$1" "$(dirname "$2")"
  if [ ! -d "$2" ]; then mkdir "$2"; chown "$1" "$2"; fi
}
)sh";

// E2B opens it to all, which is why pip and npm need no sudo there.
constexpr const char* open_local_folders = R"sh(find /usr/local -type d -exec chmod 777 {} + 2> /dev/null || true)sh";

// The user, the working directory and the new one. It answers with that as an absolute path.
constexpr const char* workdir = R"sh(locate "$1" "$2" "$3"
make_folder "$(owner_of "$1")" "$path"
cd "$path"
printf %s "$PWD")sh";

// A name or a number. It makes the account if there is none.
constexpr const char* user = R"sh(if find_account "$1"; then exit 0; fi
case $1 in
  '' | -* | .* | *[!A-Za-z0-9._-]*) fail "that is no name for a user" ;;
  *[!0-9]*) new=$1 number=1001; while find_account $number || grep -q ":$number:" /etc/group; do number=$((number + 1)); done ;;
  *) new=user$1 number=$1 ;;
esac
shell=/bin/bash; [ -x $shell ] || shell=/bin/sh
group=$(sed -n "s/^$new:[^:]*:\([0-9]*\):.*/\1/p" /etc/group)
if [ -z "$group" ] && ! grep -q ":$number:" /etc/group; then echo "$new:x:$number:" >> /etc/group; fi
echo "$new:x:$number:${group:-$number}::/home/$new:$shell" >> /etc/passwd
if [ -f /etc/shadow ]; then echo "$new:*:1::::::" >> /etc/shadow; fi
mkdir -p "/home/$new"
chown "$number:${group:-$number}" "/home/$new")sh";

// A program that gives the archive's bytes from its input, and the most of them. It answers with their number.
constexpr const char* measure_archive = R"sh(for program in tar ${1%% *}; do
  command -v "$program" > /dev/null || fail "COPY needs $program in the image; install it in an earlier step"
done
$1 | head -c "$2" | wc -c)sh";

// That program, the user, the working directory, and COPY's source, target, owner and mode. The archive has what the
// source matches, by the paths in the build's context.
constexpr const char* copy = R"sh(is_there() { [ -e "$1" ] || [ -L "$1" ]; }
is_folder() { [ -d "$1" ] && [ ! -L "$1" ]; }
# A folder that is there, or a link to one, keeps its other files, its owner and its mode.
merge() {
  if is_folder "$1" && [ -d "$2" ]; then
    for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
      if is_there "$entry"; then merge "$entry" "$2/${entry##*/}"; fi
    done
  else
    if is_folder "$2"; then fail "cannot copy a file onto the folder $2"; fi
    if [ -L "$2" ] || is_folder "$1"; then rm -f "$2"; fi
    mv -f "$1" "$2"
  fi
}
stage=$(mktemp -d /var/tmp/copy.XXXXXX)
mkdir -m 755 "$stage/files"
$1 | tar -x -p -o -f - -C "$stage/files"
# For a pattern, this is the folder above its matches.
from=$stage/files${4%/} target=$5 top=0
until is_there "$from"; do from=${from%/*} target=$5/ top=1; done
owner=$(owner_of "${6:-$2}")
chown -hR "$owner" "$from"
if [ -n "$7" ]; then find "$from" -depth -mindepth $top ! -type l -exec chmod "$7" {} +; fi
locate "$2" "$3" "$target"
case $path in */ | */.) make_folder "$owner" "$path" ;; *) make_folder "$owner" "$(dirname "$path")" ;; esac
if ! is_folder "$from" && [ -d "$path" ]; then path=$path/${from##*/}; fi
merge "$from" "$path"
rm -rf "$stage")sh";

}  // namespace hutch::runner::templates::scripts
