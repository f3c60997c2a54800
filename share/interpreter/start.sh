# shellcheck shell=sh
# Runs the code interpreter's server. The runner passes this text in $HUTCH_INTERPRETER.

has_ipykernel() {
  "$1" -c 'import sys; sys.path[:] = filter(None, sys.path); import importlib.util
sys.exit(not importlib.util.find_spec("ipykernel"))' 2>/dev/null
}

if [ -n "${HUTCH_INTERPRETER_PYTHON:-}" ]; then
  set -- "$HUTCH_INTERPRETER_PYTHON"
else
  set -- python3 python /usr/bin/python3
fi
for python; do
  has_ipykernel "$python" || continue
  # The code that it runs may kill it, as `pkill python` does.
  while :; do
    "$python" -c "$HUTCH_INTERPRETER_BOOT" server
    status=$?
    [ "$status" -gt 128 ] || exit "$status"
    sleep 0.1
  done
done
echo "the code interpreter needs ipykernel, which is not in $*; install python3-ipykernel on the host or in the" \
  "template's image, or start the runner in a virtual environment that has ipykernel" >&2
exit 1
