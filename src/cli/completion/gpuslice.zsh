#compdef gpuslice
# Completion for gpuslice in zsh. The program itself says what fits.

_gpuslice() {
    local -a lines candidates
    local line program=${(Q)words[1]/#\~\//$HOME/}
    lines=("${(@f)$($program __complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
    case $lines[1] in
    files) compset -P 1 '-*='; _files ;;
    folders) compset -P 1 '-*='; _files -/ ;;
    command)
        local separator=${words[(i)--]}
        shift $separator words
        (( CURRENT -= separator ))
        _normal
        ;;
    *)
        for line in ${lines[2,-1]}; do
            candidates+=("${${${line%%$'\t'*}//\\/\\\\}//:/\\:}${${line#*$'\t'}:+:${line#*$'\t'}}")
        done
        _describe gpuslice candidates
        ;;
    esac
}

# This file is either loaded from fpath to complete a word, or sourced.
if [[ $funcstack[1] = _gpuslice ]]; then
    _gpuslice "$@"
else
    (( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
    compdef _gpuslice gpuslice
fi
