#include "cli/commands.hpp"
#include "cli/suggestions.hpp"
#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view usage = R"(
Usage: agentbox completion bash|zsh|fish

Prints a script that teaches the shell to complete agentbox's commands, flags and names.

  source <(agentbox completion bash)     in ~/.bashrc; the same for zsh, after compinit
  agentbox completion fish | source      in config.fish)";

// Each script passes the words so far to `completion --suggest`. The answer's first line says what the
// shell should add by itself, and each other line is a word, a tab and a description.

constexpr std::string_view bash_script = R"sh(_agentbox() {
    local line=${COMP_LINE:0:COMP_POINT} words kind word
    # Not COMP_WORDS, which is also split at = and :.
    read -ra words <<<"$line"
    [[ $line == *[[:space:]] ]] && words+=("")
    local typed=${COMP_WORDS[COMP_CWORD]}
    [[ $typed == [=:] ]] && typed=
    local kept=${words[-1]%"$typed"}
    COMPREPLY=()
    {
        read -r kind
        while IFS=$'\t' read -r word _; do COMPREPLY+=("${word#"$kept"}"); done
    } < <("${1/#\~/$HOME}" completion --suggest -- "${words[@]:1}" 2>/dev/null)
    case $kind in
        files) compopt -o default 2>/dev/null ;;
        folders) compopt -o dirnames 2>/dev/null ;;
        programs) mapfile -t COMPREPLY < <(compgen -c -- "$typed") ;;
    esac
    if [[ ${COMPREPLY[0]-} == *= ]]; then compopt -o nospace 2>/dev/null; fi
    return 0
}
complete -F _agentbox agentbox
)sh";

constexpr std::string_view zsh_script = R"sh(#compdef agentbox
_agentbox() {
    local -a lines whole open
    local line
    lines=("${(@f)$(${~words[1]} completion --suggest -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")
    for line in "${(@)lines[2,-1]}"; do
        line=${${line//:/\\:}/$'\t'/:}
        if [[ ${line%%:*} == *= ]]; then open+=("${line%:}"); else whole+=("${line%:}"); fi
    done
    _describe agentbox whole -- open -S '' && return
    [[ $PREFIX == --*=* ]] && compset -P 1 '*='
    case $lines[1] in
        files) _files ;;
        folders) _files -/ ;;
        programs) _command_names -e ;;
    esac
}
if [[ $funcstack[1] == _agentbox ]]; then _agentbox "$@"; else compdef _agentbox agentbox; fi
)sh";

constexpr std::string_view fish_script = R"sh(function __agentbox_suggest
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l lines ($words[1] completion --suggest -- $words[2..] "$typed" 2>/dev/null)
    string join -- \n $lines[2..]
    switch "$lines[1]"
        case files
            __fish_complete_path "$typed"
        case folders
            __fish_complete_directories "$typed"
        case programs
            __fish_complete_command
    end
end
complete -c agentbox -f -a '(__agentbox_suggest)'
)sh";

void print_suggestions(Arguments words) {
    constexpr std::string_view kinds[] = {"nothing", "files", "folders", "programs"};
    const Suggestions suggestions = suggest(words);
    std::string text = fmt::format("{}\n", kinds[static_cast<size_t>(suggestions.also)]);
    for (const auto& [word, description] : suggestions.words)
        text += fmt::format("{}\t{}\n", word, description);
    print(text);
}

}  // namespace

int completion_main(Arguments arguments) {
    const ParsedArguments parsed = parse_arguments({usage, {{"--suggest", "", ""}}}, arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    if (parsed.has("--suggest")) {
        print_suggestions(parsed.operands);
        return 0;
    }
    const std::map<std::string_view, std::string_view> scripts{
        {"bash", bash_script}, {"zsh", zsh_script}, {"fish", fish_script}};
    const auto script = parsed.operands.size() == 1 ? scripts.find(parsed.operands[0]) : scripts.end();
    if (script == scripts.end()) fail("name one shell: 'agentbox completion bash', 'zsh' or 'fish'");
    print(script->second);
    return 0;
}

}  // namespace agentbox
