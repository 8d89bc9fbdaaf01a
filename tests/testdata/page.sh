# Runs all sh blocks of the page $1 in one shell, as a reader would paste them. It needs bash.
#
# A block must succeed, unless the comment "<!-- fails -->" stands before it. A text block shows a part of what the last
# sh block printed: each of its lines but "..." must begin a line of that output, in the same order.
# If $2 names a heading, only the blocks before it run or, if $3 is "onwards", only those after it.
set -e
awk -v heading="$2" -v onwards="$3" '
	/^#+ / && !kind && substr($0, index($0, " ") + 1) == heading { past = 1 }
	past != (onwards != "") { next }
	/^<!-- fails -->$/ { status = 1 }
	/^```$/ {
		if (kind == "sh") print "} > \"$printed\" 2>&1\nended " status + 0
		if (kind == "text") print "SHOWN"
		kind = status = ""
		next
	}
	/^```/ {
		kind = substr($0, 4)
		if (kind == "sh") { blocks++; print "failed=0\n{" }
		if (kind == "text") print "shows <<\047SHOWN\047"
		next
	}
	kind == "sh" || kind == "text"
	END { exit !blocks }' "$ROOT/docs/$1" > "$WORK/blocks.bash"

printed=$WORK/printed.txt
ended() {
	cat "$printed"
	[ "$failed" = "$1" ] || { echo "this block ended with $failed, and the page says $1" >&2; exit 1; }
}
shows() {
	awk 'NR == FNR { if ($0 != "...") want[++count] = $0; next }
		found < count && index($0, want[found + 1]) == 1 { found++ }
		END { if (found < count) { print "the page shows, but nothing printed: " want[found + 1]; exit 1 } }
	' - "$printed" >&2 || exit 1
}
set +e
trap 'failed=$?' ERR
. "$WORK/blocks.bash"
