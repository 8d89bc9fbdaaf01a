# Saves blocks of the page $1 as files. Each further argument is a path, which a block gives in its first line.
page=$1
shift
for path; do
	awk -v first="# $path" '/^```/ { inside = 0 } $0 == first { inside = found = 1 } inside; END { exit !found }' \
		"$ROOT/docs/$page" > "$path" || exit 1
done
