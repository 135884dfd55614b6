# shellcheck shell=bash
# The lab has a cgroup in every hierarchy, and each node one below that.

unified() { [[ -f /sys/fs/cgroup/cgroup.controllers ]]; }

hierarchies() {
    awk '$3 ~ /^cgroup2?$/ && $2 ~ "^/sys/fs/cgroup" && !seen[$2]++ { print $2 }' /proc/mounts
}

delegate() {
    sed 's/[^ ][^ ]*/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control"
}

make_cgroup() {
    local root file
    for root in $(hierarchies); do
        mkdir "$root/$1"
        if ! unified && [[ -f $root/cpuset.cpus ]]; then
            for file in cpuset.cpus cpuset.mems; do
                cat "$root/$1/../$file" >"$root/$1/$file"
            done
        fi
    done
}

join_cgroup() {
    local root
    make_cgroup "$1"
    for root in $(hierarchies); do echo $$ >"$root/$1/cgroup.procs"; done
}

remove_cgroups() {
    local root left=0
    for root in $(hierarchies); do
        [[ -d $root/$GROUP ]] || continue
        # A frozen process does not die until it is thawed.
        find "$root/$GROUP" -name freezer.state -exec sh -c 'echo THAWED >"$1"' sh {} \;
        find "$root/$GROUP" -depth -type d -exec rmdir {} + || left=1
    done
    return $left
}

# make_lab_cgroup MEMORY_LIMIT
make_lab_cgroup() {
    make_cgroup "$GROUP"
    if unified; then
        delegate "/sys/fs/cgroup/$GROUP"
        echo "$1" >"/sys/fs/cgroup/$GROUP/memory.max"
    else
        echo "$1" >"/sys/fs/cgroup/memory/$GROUP/memory.limit_in_bytes"
    fi
}
