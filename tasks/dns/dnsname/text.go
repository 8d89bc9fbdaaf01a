package dnsname

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxPiece is the most bytes that DNS carries in one string of a TXT record.
	maxPiece = 255
	// maxText leaves room, in a DNS message of 65,535 bytes, for the pieces' lengths and the headers.
	maxText = 64000
)

// textValue takes text as it is, unless all of it is in quotes, as when it was copied from a zone file.
func textValue(text string) (string, error) {
	text, _ = Unquote(text)
	switch {
	case text == "":
		return "", errors.New("a TXT value cannot be empty")
	case len(text) > maxText:
		return "", fmt.Errorf("a TXT value can hold %d bytes, and this one has %d", maxText, len(text))
	case strings.TrimSpace(text) != text:
		return "", errors.New(
			"the TXT value starts or ends with a space or a line break, which Scaleway would drop: remove it")
	case text[0] == '"' || text[len(text)-1] == '"':
		return "", errors.New("the TXT value starts or ends with a quote, which Scaleway would drop: remove it, or " +
			"put other text around it")
	}
	if err := checkPrintable(text); err != nil {
		return "", err
	}
	return text, nil
}

func checkPrintable(text string) error {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return errors.New("the value holds a line break, a control character or bytes that are not UTF-8: write it " +
			"as one line of text")
	}
	return nil
}

// Quote returns text as one quoted string, with its quotes and backslashes escaped.
func Quote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

// quotePieces cuts text into quoted strings that DNS can carry. A cut may fall inside a character, so all that is
// not printable ASCII is escaped byte by byte.
func quotePieces(text string) []string {
	var pieces []string
	for chunk := range slices.Chunk([]byte(text), maxPiece) {
		var piece strings.Builder
		for _, c := range []byte(Quote(string(chunk))) {
			if c < ' ' || c > '~' {
				fmt.Fprintf(&piece, `\%03d`, c)
			} else {
				piece.WriteByte(c)
			}
		}
		pieces = append(pieces, piece.String())
	}
	return pieces
}

// Unquote joins the quoted strings that data consists of, and resolves their escapes. If data is anything else, it
// is returned as it is, with false.
func Unquote(data string) (text string, ok bool) {
	var out []byte
	for rest := data; strings.HasPrefix(rest, `"`); {
		if out, rest, ok = appendPiece(out, rest[1:]); !ok {
			break
		}
		if rest == "" {
			return string(out), true
		}
		rest = strings.TrimLeft(rest, " \t\r\n")
	}
	return data, false
}

// appendPiece reads up to the closing quote, and returns what follows it.
func appendPiece(out []byte, piece string) (_ []byte, rest string, closed bool) {
	for i := 0; i < len(piece); i++ {
		c := piece[i]
		if c == '"' {
			return out, piece[i+1:], true
		}
		if c == '\\' && i+1 < len(piece) {
			i++
			c = piece[i]
			if i+3 <= len(piece) {
				if code, err := strconv.ParseUint(piece[i:i+3], 10, 8); err == nil {
					c, i = byte(code), i+2
				}
			}
		}
		out = append(out, c)
	}
	return nil, "", false
}
