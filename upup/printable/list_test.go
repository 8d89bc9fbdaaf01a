package printable

import (
	"strings"
	"testing"
)

func TestLongListsAreCut(t *testing.T) {
	names := []string{"a", "b", "c"}
	for limit, want := range map[int][2]string{
		1: {"a and 2 more", "a|and 2 more"}, 2: {"a, b and 1 more", "a|b|and 1 more"}, 3: {"a, b, c", "a|b|c"},
	} {
		if got := [2]string{List(names, limit), strings.Join(First(names, limit), "|")}; got != want {
			t.Errorf("with a limit of %d: got %q, want %q", limit, got, want)
		}
	}
	if got := strings.Join(names, ""); got != "abc" {
		t.Errorf("the caller's names have become %q", got)
	}
}
