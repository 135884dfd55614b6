# shellcheck shell=bash
# Completion for gpuslice in bash. The program itself says what fits.

_gpuslice() {
    local line=${COMP_LINE:0:COMP_POINT} words=() word='' quote='' begun='' char i kind
    # COMP_WORDS keeps quotes and is also split at = and :, and eval would run what was typed.
    for ((i = 0; i < ${#line}; i++)); do
        char=${line:i:1}
        if [[ $char = "$quote" ]]; then
            quote=
        elif [[ $char = \\ && $quote != \' ]]; then
            i=$((i + 1)) word+=${line:i:1} begun=1
        elif [[ ! $quote && $char = [\"\'] ]]; then
            quote=$char begun=1
        elif [[ ! $quote && $char = [[:space:]] ]]; then
            [[ ! $begun ]] || words+=("$word")
            word='' begun=''
        else
            word+=$char begun=1
        fi
    done

    # Readline replaces only the end of the word, which it passes as $2.
    local kept=${word%"${2//\\/}"} candidate
    COMPREPLY=()
    {
        read -r kind
        while IFS=$'\t' read -r candidate _; do
            candidate=${candidate#"$kept"}
            [[ $quote ]] || printf -v candidate %q "$candidate"
            COMPREPLY+=("$candidate")
        done
    } < <("${words[0]/#\~\//$HOME/}" __complete "${words[@]:1}" "$word" 2>/dev/null)

    case $kind in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    command)
        for ((i = 1; i < COMP_CWORD; i++)); do
            [[ ${COMP_WORDS[i]} != -- ]] || break
        done
        if declare -F _command_offset >/dev/null; then
            _command_offset $((i + 1))
        else
            compopt -o default
            [[ $COMP_CWORD != $((i + 1)) || $2 = */* ]] ||
                mapfile -t COMPREPLY < <(compgen -c -- "$2")
        fi
        ;;
    esac
}

complete -F _gpuslice gpuslice
