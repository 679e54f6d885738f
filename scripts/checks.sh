# What .ci/run, scripts/test and scripts/verify share. They source it from the repository's root.

# The script starts anew under the cap, unless its caller is under it already.
if [ -z "${VFL_MEMORY_IS_CAPPED:-}" ]; then
    VFL_MEMORY_IS_CAPPED=1 exec scripts/cap-memory 12 bash "$script" "$@"
fi

# Tests start hundreds of interpreters. Without stored bytecode, each would compile all that it imports.
unset PYTHONDONTWRITEBYTECODE

ALL_EXTRAS=(dev bench optbinning torch)

timed() {
    local title=$1 start=$SECONDS
    shift
    "$@"
    echo "$title took $((SECONDS - start)) s."
}
