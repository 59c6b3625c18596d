# shellcheck shell=sh
# Sourced by the other scripts, from the root of the repository.

target=${CARGO_TARGET_DIR:-$PWD/target}
tools=$target/tools

has() {
    command -v "$1" >/dev/null 2>&1
}

fail() {
    printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
    exit 1
}

require_build_tools() {
    # Rust may have been installed a moment ago, from this very shell.
    has cargo || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    has cargo || fail "Rust is not installed" "get it from https://rustup.rs"

    needed=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    found=$(rustc --version | cut -d ' ' -f 2)
    oldest=$(printf '%s\n' "$needed" "$found" | sort -t . -k 1,1n -k 2,2n | head -n 1)
    [ "$oldest" = "$needed" ] || fail "Rust is $found, and chferry needs $needed" "run: rustup update stable"

    has "${CC:-cc}" || fail "there is no C compiler" "run: apt install build-essential, or dnf install gcc"
    [ -n "${CHFERRY_LIBCHDB:-}" ] || has npm ||
        fail "npm, which fetches the embedded ClickHouse, is not installed" "run: apt install npm, or dnf install npm"
}

# Puts uv on the PATH. If the machine has none, it is installed under target/.
require_uv() {
    PATH=$PATH:$tools/bin
    export PATH
    has uv && return
    python3 -m pip --version >/dev/null 2>&1 ||
        fail "neither uv nor pip is installed" "run: apt install python3-pip, or dnf install python3-pip"
    echo "Installing uv into $tools" >&2
    python3 -m pip install --quiet --disable-pip-version-check --upgrade --target "$tools" uv ||
        fail "cannot install uv" "check the network and pip's settings, or install uv yourself"
}

# The web page's test drives Chromium. Root gets Debian's packages without being asked.
require_browser() {
    has chromedriver && return
    if [ "$(id -u)" = 0 ] && has apt-get; then
        echo "Installing chromium and chromium-driver" >&2
        apt-get update -qq >/dev/null &&
            DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium chromium-driver >/dev/null &&
            return
    fi
    fail "chromedriver, which the web page's test uses, is not installed" \
        "run: apt install chromium chromium-driver, or dnf install chromium chromedriver"
}
