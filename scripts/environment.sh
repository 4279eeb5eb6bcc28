# shellcheck shell=bash
# Keeps .venv in step with the checkout. Source it, then call `ensure_environment run` or `... dev`.
# Sets $root and $venv, leaves the working directory and stdin alone, and writes only to stderr.
# Written for bash 3.2, which is what macOS ships.

root=$(CDPATH='' cd -P -- "${BASH_SOURCE[0]%/*}/.." && pwd)
venv=$root/.venv
# Written last, so its absence means that an install was cut short.
stamp=$venv/installed-from

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# Everything that an install of this kind depends on. Whole texts, since a checkout changes file times.
fingerprint() {
    printf '%s\n' "$root" "$1" "$(<"$root/pyproject.toml")" "$(<"$root/constraints.txt")"
}

# A venv holds absolute paths, so it does not survive a move or the loss of its Python.
is_intact() {
    [[ -x $venv/bin/python && -f $stamp && $(<"$stamp") == "$root"$'\n'* ]]
}

is_current() {
    is_intact || return 1
    local installed
    installed=$(<"$stamp")
    [[ $installed == "$(fingerprint "$1")" || $installed == "$(fingerprint dev)" ]]
}

# Prints an interpreter outside any venv, by its versioned name where it has one. A system upgrade
# then leaves .venv with a broken link, which is noticed, and not with a Python that lacks its packages.
find_python() {
    local name probe='
import os, sys
if sys.version_info < (3, 11):
    sys.exit(1)
base = sys._base_executable
versioned = os.path.join(os.path.dirname(base), "python%d.%d" % sys.version_info[:2])
print(versioned if os.path.exists(versioned) else base)'
    for name in python3 python3.14 python3.13 python3.12 python3.11; do
        "$name" -I -c "$probe" 2>/dev/null && return
    done
    return 1
}

create_venv() {
    local python=$1
    "$python" -I -c 'import ensurepip, venv' 2>/dev/null ||
        die "$python cannot make a virtual environment." \
            "On Debian or Ubuntu, run: sudo apt-get install ${python##*/}-venv"
    "$python" -I -m venv --clear "$venv" || die "Could not create $venv."
}

# A pin may have no release for this Python or this machine. CI is there to try the pins, so it gets no other.
install_packages() {
    local pip=("$venv/bin/python" -m pip install --quiet --disable-pip-version-check -e "$1")
    "${pip[@]}" -c constraints.txt && return
    [[ -z ${CI-} ]] || return
    say "The versions in constraints.txt did not install. Trying the newest that suit this machine ..."
    "${pip[@]}"
}

# The lock belongs to descriptor 9, so it lasts until this subshell ends, however it ends.
install_environment() (
    kind=$1
    cd "$root" || exit
    python=$(find_python) ||
        die "Neural Bridge needs Python 3.11 or newer on PATH. Install it, then run this again."
    exec 9<.
    "$python" -I -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)' 2>/dev/null ||
        say "Could not lock $root. Start nothing else from it until the install is over."
    is_current "$kind" && exit

    target='.[voice]'
    [[ $kind == dev ]] && target='.[dev,voice]'
    wanted=$(fingerprint "$kind")
    say "Installing Neural Bridge into $venv. This takes a minute or two, once."
    is_intact || create_venv "$python"
    rm -f "$stamp"
    install_packages "$target" || die "The install failed. Fix what pip reports above, then run this again."
    printf '%s\n' "$wanted" >"$stamp"
)

ensure_environment() {
    is_current "$1" || install_environment "$1" </dev/null >&2 || exit
}
