// Package suggest finds what a misspelt word was meant to be.
package suggest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// Remedy says what to do about a word that is not among the choices.
func Remedy(word string, choices []string) string {
	if choice := Closest(word, choices); choice != "" {
		return fmt.Sprintf("did you mean %q?", choice)
	}
	const mostListed = 30
	if len(choices) > mostListed {
		choices = append(choices[:mostListed:mostListed], "...")
	}
	return "use one of " + strings.Join(choices, ", ")
}

var withoutSeparators = strings.NewReplacer("-", "", "_", "")

// Fold returns a word in lower case, without hyphens and underscores.
func Fold(word string) string { return withoutSeparators.Replace(strings.ToLower(word)) }

// Closest returns the choice that word is likely a misspelling of, or "".
func Closest(word string, choices []string) string {
	const longest, mostCompared = 317, 500
	if len(word) > longest || len(choices) > mostCompared {
		return ""
	}
	word = Fold(word)
	best, least := "", min((len(word)+3)/4, 3)+1
	for _, choice := range choices {
		plain := Fold(choice)
		distance := levenshtein.Distance(word, plain, nil)
		if distance == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(word))),
			slices.Sorted(slices.Values([]byte(plain)))) {
			distance = 1 // two letters swapped
		}
		if distance < least {
			best, least = choice, distance
		}
	}
	return best
}
