#!/bin/sh
# Hands one of Claude Code's events to the Neural Bridge that last opened the home: run.sh EVENT
# It always exits with 0, since Claude Code takes a 2 as an order to block the prompt or the tool.

home=${NB_HOME:-$HOME/.neural-bridge}
case $home in \~/*) home=$HOME/${home#??} ;; esac
told=${CLAUDE_PLUGIN_DATA:-${CLAUDE_CONFIG_DIR:-$HOME/.claude}}/neural-bridge-missing

find_program() {
    [ -r "$home/.run/program" ] && { IFS= read -r python && IFS= read -r package; } <"$home/.run/program" &&
        [ -x "$python" ] && [ -f "$package/cli/hook.py" ]
}

if ! find_program && command -v neural-bridge >/dev/null; then
    [ -d "$home" ] || exit 0
    # It was installed anew, or the home came from a backup. Any command leaves its address there.
    neural-bridge agents </dev/null >/dev/null 2>&1
fi

if find_program; then
    # By its path, because importing the command line takes half of a hook's time. With -I, nothing in the
    # project's folder or environment can stand in for a module.
    "$python" -I "$package/cli/hook.py" "$1" "$home"
elif [ "$1" = SessionStart ] && [ ! -e "$told" ] && mkdir -p "${told%/*}" && touch "$told"; then
    echo '{"systemMessage": "neural-bridge is not installed, or has never been run, so this session does not' \
        'have the memory of your team. Install it and run it once (in a clone, ./scripts/start)."}'
fi
exit 0
