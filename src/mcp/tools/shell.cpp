#include "mcp/tools/shell.hpp"

#include <fmt/format.h>

namespace agentbox::mcp {
namespace {

/// bash reads this before the line. The state is a file of the sandbox's, which only the sandbox reads. The
/// options of `set` are not in it, since one `set -e` would change every later line.
constexpr std::string_view prelude = R"bash(
__agentbox_save() {
    { set +aeux; } 2>/dev/null
    local __agentbox_name
    {
        umask -p
        shopt -p
        builtin printf '__agentbox_folder=%q\n' "$PWD"
        while IFS= builtin read -r __agentbox_name; do
            case $__agentbox_name in
                __agentbox_* | AGENTBOX_ID | BASH* | COMP_WORDBREAKS | DIRSTACK | EPOCH* | EUID | FUNCNAME) ;;
                GROUPS | HISTCMD | LINENO | PIPESTATUS | PPID | PWD | RANDOM | SECONDS | SHELLOPTS | SHLVL) ;;
                SRANDOM | UID | _) ;;
                *) builtin declare -p "$__agentbox_name" ;;
            esac
        done < <(compgen -v)
        builtin declare -f
        alias -p
        builtin echo __agentbox_is_whole=1
    } >| "$__agentbox_state" || builtin echo "agentbox: the shell's folder and variables could not be saved" >&2
}
unset BASH_ENV
shopt -s expand_aliases
__agentbox_folder=$PWD __agentbox_is_whole=1
if [[ -s $__agentbox_state ]]; then
    for __agentbox_name in $(compgen -e); do
        case $__agentbox_name in AGENTBOX_ID | PWD | SHLVL) ;; *) unset "$__agentbox_name" ;; esac
    done 2>/dev/null
    __agentbox_is_whole=
    . "$__agentbox_state"
fi
builtin printf '\0'
exec </dev/null
if [[ ! $__agentbox_is_whole ]]; then
    builtin echo "agentbox: the shell's folder and variables are lost, so the line was not run" >&2
    : >| "$__agentbox_state"
    exit 1
fi
[[ ! $__agentbox_saves ]] || trap __agentbox_save EXIT
__agentbox_before=${OLDPWD-}
if ! builtin cd -- "$__agentbox_folder" 2>/dev/null; then
    builtin echo "agentbox: $__agentbox_folder is gone, so the line was not run; the shell is now in $PWD" >&2
    exit 1
fi
OLDPWD=${__agentbox_before:-$OLDPWD}
)bash";

}  // namespace

Errand shell_errand(const std::string& line, const std::string& sandbox, bool saves) {
    const Record variables{{"BASH_ENV", "/dev/stdin"}};
    return {{"bash", "-c", line},
            fmt::format("__agentbox_state=${{TMPDIR:-/tmp}}/.shell-{} __agentbox_saves={}{}", sandbox,
                        saves ? "1" : "", prelude),
            {{{"environment.set", variables}, {"the shell tool"}}},
            true};
}

}  // namespace agentbox::mcp
