# What the scripts need of the machine. They source it from the repository's root.

fail() {
    echo "error: $1" >&2
    exit 2
}

# Makes a Python environment in the given folder, unless one works there.
need_environment() {
    if ! "$1/bin/python" -c '' 2>/dev/null || [ ! -e "$1/bin/pip" ]; then
        local base=${PYTHON:-python3}
        "$base" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
            fail "vfl needs Python 3.10 or later. Install it, or name it in PYTHON."
        "$base" -m venv --clear "$1" >&2 ||
            fail "Python cannot make an environment. On Debian or Ubuntu: apt install python3-venv"
    fi
}

need_rust() {
    PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    command -v cargo >/dev/null || fail "vfl needs Rust to build. Install it from https://rustup.rs"
    local needed
    needed=$(sed -n 's/^rust-version = "1\.\(.*\)"/\1/p' native/Cargo.toml)
    [ "$(cargo --version | cut -d. -f2)" -ge "$needed" ] ||
        fail "vfl needs Rust 1.$needed or later. Run: rustup update stable"
}
