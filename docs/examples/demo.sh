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

# The sandbox has no ingress controller, so this gives the Ingress an address as soon as it exists.
give_address() {
	until kubectl annotate --overwrite ingress shop "sandbox.clusterctl.dev/address=$1" > /dev/null 2>&1; do
		kill -0 $$ || return
		sleep 1
	done
	kubectl wait ingress shop "--for=jsonpath={.status.loadBalancer.ingress[0].ip}=$1" > /dev/null
}
look_up() {
	if command -v dig > /dev/null; then
		step 'Look the name up.' dig +short "@$SANDBOX_DNS_HOST" -p "$SANDBOX_DNS_PORT" shop.example.com
	fi
}
shop=$(dirname "$0")/host-names/cluster.yaml
give_address 198.51.100.7 &
step 'Add an application. Its host name is published once its Ingress has an address.' clusterctl update -f "$shop" --addon shop --yes
wait
look_up
give_address 198.51.100.8
step 'The Ingress has moved to another address, and the name follows.' clusterctl update -f "$shop" --addon shop --yes
look_up
step 'Remove the application. Its record goes first.' clusterctl delete -f "$shop" --addon shop --yes
printf '\nTo go on by hand: bin/clusterctl sandbox\n'
