// Package printable fits text for a terminal: users' text cannot act on it, and long lists are cut.
package printable

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Text makes text safe for a terminal. Control characters, bidirectional marks and bytes that are not UTF-8 are
// spelt out as Go would quote them. Line feeds and tabs stay.
func Text(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, invisible) {
		return text
	}
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if invisible(r) || r == utf8.RuneError && size == 1 {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

func invisible(r rune) bool { return !unicode.IsGraphic(r) && r != '\n' && r != '\t' }

// WriteJSON writes a value as indented JSON in which whatever could act on a terminal is escaped.
func WriteJSON(w io.Writer, value any) error {
	var encoded, out strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	out.Grow(encoded.Len())
	for _, r := range encoded.String() {
		if !invisible(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}
