#!/bin/sh
# Runs beside the server, and makes its targets and configs what the chart's values say. If they are
# refused, the pod does not become ready, while the server goes on with those that it has.
set -eu
cd "$(dirname "$0")"
applied=$GPUSLICE_HOME.chart-catalog

# As process 1, a shell would ignore it.
trap exit TERM
until gpuslice server status >/dev/null 2>&1; do sleep 0.2; done
if grep -q . catalog.names; then gpuslice apply -f catalog.yaml; fi

# Only what the values once had is deleted. One that is still in use is tried again at the next start.
touch "$applied"
{
    grep . catalog.names || :
    grep -vxFf catalog.names "$applied" | sort | while read -r kind name; do
        if gpuslice "$kind" describe "$name" >/dev/null 2>&1; then
            gpuslice "$kind" delete "$name" >&2 || echo "$kind $name"
        fi
    done
} >"$applied.new"
mv "$applied.new" "$applied"

touch /tmp/applied
exec gpuslice _hold
