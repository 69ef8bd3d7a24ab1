# shellcheck shell=bash
# Sourced by test-peers and bench-peers, at the root of the repository: installs the real programs that fanfold is tried
# with, and runs a command where they can use no account and spend nothing.
#
# Needs Linux and Node.js 26. What it installs is kept in FANFOLD_PEERS_CACHE, by default target/peers.

declare -A versions=(
    [claude]=@anthropic-ai/claude-code@2.1.361
    [codex]=@openai/codex@0.182.0
    [qwen]=@qwen-code/qwen-code@0.35.1
    [mcp-server-everything]=@modelcontextprotocol/server-everything@2026.8.31
    [llama-server]='llama.cpp=9222=cpu*'
    [model.gguf]=HuggingFaceTB/SmolLM2-360M-Instruct
)

cache=$(realpath -m "${FANFOLD_PEERS_CACHE:-target/peers}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$cache/bin" "$scratch/home"

npm_program() {
    npm install --prefix "$cache/$1" --save-exact --no-audit --no-fund --loglevel=error "$2"
    ln -sf "$cache/$1/node_modules/.bin/$1" "$cache/bin"
}

llama_server() {
    local server
    if ! server=$(command -v llama-server); then
        micromamba create --yes --quiet --prefix "$cache/llama" --override-channels --channel conda-forge "$1"
        server=$cache/llama/bin/llama-server
    fi
    ln -sf "$server" "$cache/bin"
}

small_model() {
    python3 -m venv "$scratch/python"
    "$scratch/python/bin/pip" install --quiet --disable-pip-version-check --no-compile gguf huggingface_hub
    "$scratch/python/bin/python" scripts/make_gguf.py "$1" "$cache/bin/model.gguf"
}

install_peer() {
    local version=${versions[$1]} receipt=$cache/$1.done
    [[ -f $receipt && $(<"$receipt") == "$version" ]] && return
    echo "installing $version" >&2
    case $1 in
        llama-server) llama_server "$version" ;;
        model.gguf) small_model "$version" ;;
        *) npm_program "$1" "$version" ;;
    esac >&2
    echo "$version" >"$receipt"
}

# Puts the named peers in $cache/bin, side by side.
install_peers() {
    local peer job jobs=()
    for peer; do
        install_peer "$peer" &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do wait "$job"; done
}

# Gives a sealed command these of the user's programs, besides the system's. They are links, because the folder that
# holds the user's node may hold their own claude too.
lend_programs() {
    local program found
    mkdir -p "$cache/tools"
    for program; do
        if found=$(command -v "$program"); then ln -sf "$found" "$cache/tools"; fi
    done
}

# Runs a command with an emptied environment, a scratch home, and no network but loopback.
sealed() {
    local isolate=(unshare --net)
    ((EUID == 0)) || isolate+=(--map-root-user)
    # shellcheck disable=SC2016 # The inner shell expands these.
    "${isolate[@]}" sh -c 'PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"' sh \
        env -i HOME="$scratch/home" PATH="$cache/tools:/usr/bin:/bin" FANFOLD_TEST_PEERS="$cache/bin" "$@"
}

# Builds with `cargo ARGUMENT… --no-run`, while there is still a network, and sets `binaries` to what cargo would run.
build_binaries() {
    "${CARGO:-cargo}" "$@" --no-run --message-format=json-render-diagnostics >"$scratch/build"
    mapfile -t binaries < <(sed -n 's/.*"profile":{[^}]*"test":true}.*"executable":"\([^"]*\)".*/\1/p' "$scratch/build")
    ((${#binaries[@]})) || { echo "cargo named nothing to run" >&2; exit 1; }
}
