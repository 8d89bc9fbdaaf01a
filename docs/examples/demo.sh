#!/bin/sh
# What `make demo` runs inside the sandbox.
set -eu
: "${CLUSTERCTL_SANDBOX:?run this with make demo: outside the sandbox it would change a real cluster}"
spec=$(dirname "$0")/cluster.yaml

step() {
	printf '\n# %s\n' "$1"
	shift
	printf '$ %s\n' "$*"
	"$@"
}

step 'Preview. This writes nothing.' clusterctl update -f "$spec"
step 'Apply.' clusterctl update -f "$spec" --yes
step 'Preview again. Nothing is left to do, and the password that the chart generated stays.' clusterctl update -f "$spec" --detailed-exitcode
printf '\nTo go on by hand: bin/clusterctl sandbox\n'
