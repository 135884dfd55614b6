# shellcheck shell=bash
# The process that holds the lab's namespaces, and the parts that can be stopped and started.

die() {
    echo "tests/kube/lab: $*" >&2
    exit 1
}

# await SECONDS WHAT CMD...: retry CMD until it succeeds.
await() {
    local deadline=$((SECONDS + $1)) what=$2
    shift 2
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || die "timed out waiting for $what; see $LOGS"
        sleep 0.2
    done
}

# The start time tells a process from a later one that has the same pid.
started_at() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" { print $20 }'; }

holder() {
    local pid since
    [[ -f $RUN/holder ]] && read -r pid since <"$RUN/holder" || return 1
    [[ -n $since && $(started_at "$pid") == "$since" ]] && echo "$pid"
}

inside() {
    local pid
    pid=$(holder) || die "the cluster is not running; see $LOGS"
    nsenter --target "$pid" --net -- "$@"
}

is_broken() { ! holder >/dev/null || [[ -f $RUN/crashed ]]; }

broken_or() { is_broken || "$@"; }

# As await, but gives up once the cluster or a part of it has ended by itself.
await_cluster() {
    await "$1" "$2" broken_or "${@:3}"
    ! is_broken || die "$(cat "$RUN/crashed" 2>/dev/null || echo the cluster) has ended; see $LOGS"
}

# keep PART CMD... runs CMD, and again whenever it has been stopped and started. It returns if CMD
# ends by itself, so that a crash is not hidden.
keep() {
    local state=$RUN/parts/$1
    touch "$state"
    while :; do
        "${@:2}" &>>"$LOGS/$1.log" &
        echo $! >"$state.pid"
        wait $! || :
        [[ -f $state.stopped ]] || break
        rm "$state.pid"
        while [[ -f $state.stopped ]]; do sleep 0.1; done
    done
    rm "$state.pid"
    echo "$1" >"$RUN/crashed"
}

is_stopped() { [[ -f $RUN/parts/$1.stopped ]]; }

check_parts() {
    local part
    holder >/dev/null || die "no cluster is running in $DIR"
    for part in "${@:-}"; do
        [[ -f $RUN/parts/$part ]] || die "the cluster has no part '$part'"
    done
}

# Succeeds once the part is gone. Its pid is one of the cluster's namespace.
kill_part() {
    local pid
    pid=$(cat "$RUN/parts/$1.pid") || return 0
    nsenter --pid="/proc/$(holder)/ns/pid_for_children" sh -c "kill -KILL $pid"
    return 1
}
