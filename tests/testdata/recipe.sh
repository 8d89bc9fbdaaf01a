# Runs the block of the page $1 that holds the text $2.
awk -v text="$2" '
	/^```sh/ { block = ""; inside = 1; next }
	/^```/ && inside { inside = 0; if (index(block, text)) { printf "%s", block; found = 1; exit } }
	inside { block = block $0 "\n" }
	END { exit !found }' "$ROOT/docs/$1" > block.sh && sh -e block.sh
