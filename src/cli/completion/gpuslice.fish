# Completion for gpuslice in fish. The program itself says what fits.

function __gpuslice_complete
    set -l words (commandline -opc)
    set -l token (commandline -ct)
    set -l typed (string unescape -- "$token")
    set -l program (string replace -r '^~/' "$HOME/" -- $words[1])
    type -q -- $program; or return
    set -l lines ($program __complete $words[2..] "$typed" 2>/dev/null)
    switch "$lines[1]"
        case files
            complete -C "__gpuslice_takes_files $token"
        case folders
            complete -C "__gpuslice_takes_files $token" | string match '*/'
        case command
            set -l first (math (contains -i -- -- $words) + 1)
            complete -C (string join ' ' -- (string escape -- $words[$first..]) "$token")
        case words
            string join \n -- $lines[2..]
    end
end

complete -c gpuslice -e
complete -c gpuslice -f -a '(__gpuslice_complete)'
