# The first process of the private namespaces. It makes them look like a node of their own, and runs its arguments.
set -eu
[ $$ = 1 ] || { echo "this must run in namespaces of its own" >&2; exit 1; }

hierarchies=$(cut -d: -f2 /proc/self/cgroup)
[ -e /sys/fs/cgroup/cgroup.controllers ] && unified=yes || unified=no

mount --make-rprivate /
mount -t proc proc /proc
for dir in /run /var/lib /var/log; do mount -t tmpfs -o mode=755 tmpfs "$dir"; done
mount -t sysfs -o ro sysfs /sys
if [ $unified = yes ]; then
	mount -t cgroup2 cgroup2 /sys/fs/cgroup
	# A cgroup may have processes or hand down controllers, not both.
	mkdir /sys/fs/cgroup/init
	echo $$ > /sys/fs/cgroup/init/cgroup.procs
	sed 's/[^ ][^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers > /sys/fs/cgroup/cgroup.subtree_control
else
	mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
	for hierarchy in $hierarchies; do
		dir=/sys/fs/cgroup/${hierarchy#name=}
		mkdir "$dir"
		case $hierarchy in name=*) hierarchy=none,$hierarchy ;; esac
		mount -t cgroup -o "$hierarchy" cgroup "$dir"
	done
fi

# kubelet sets these, and they belong to the whole machine. It gets private files that have its values already.
mkdir /run/sysctl /run/tmp
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	private=$(mktemp -p /run/sysctl)
	echo "${setting#*=}" > "$private"
	mount --bind "$private" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

# There is no default route, so nothing leaves.
hostname node
ip link set lo up
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add 10.88.0.1/24 dev cni0
ip link set cni0 up
ip route add 10.96.0.0/16 dev cni0
echo 1 > /proc/sys/net/ipv4/ip_forward
echo 1 > /proc/sys/net/bridge/bridge-nf-call-iptables

# Not exec: this shell stays to reap orphans.
TMPDIR=/run/tmp "$@"
exit
