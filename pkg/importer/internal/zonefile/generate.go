package zonefile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxGenerated bounds the text that all $GENERATE directives of a file make.
const maxGenerated = 8 << 20

var (
	// counterRange matches start-stop[/step].
	counterRange = regexp.MustCompile(`^(\d{1,9})-(\d{1,9})(?:/(\d{1,9}))?$`)
	// placeholder matches an escape, a doubled $, or a $ with an optional {offset[,width[,base]]}.
	placeholder = regexp.MustCompile(`\\.|\$\$|\$(?:\{([-+]?\d{1,9})(?:,(\d{1,3})(?:,([doxXnN]))?)?\}|\{)?`)
)

// generate reads BIND's "$GENERATE range name [ttl] [class] type data". The parser's own version of it knows neither
// the default TTL, nor data in quotes, nor the nibble formats.
func (r *reader) generate(directive entry) error {
	invalid := errors.New(directive.mistake())
	bounds := counterRange.FindStringSubmatch(directive.data[0])
	if bounds == nil || len(directive.data) < 2 {
		return invalid
	}
	start, stop, step := number(bounds[1]), number(bounds[2]), number(cmp.Or(bounds[3], "1"))
	template := entry{line: directive.line}
	for _, word := range directive.data[2:] {
		template.add(word)
	}
	if stop < start || step == 0 || len(template.data) == 0 {
		return invalid
	}
	data := strings.Join(template.data, " ")
	if len(template.data) == 1 {
		data = unquoted(data)
	}
	for counter := start; counter <= stop; counter += step {
		e := template
		owner, ownerOK := substitute(directive.data[1], counter)
		text, textOK := substitute(data, counter)
		if r.generated += len(owner) + len(text); r.generated > maxGenerated {
			return fmt.Errorf("$GENERATE makes more than the limit of %d MiB of records", maxGenerated>>20)
		}
		e.owner, e.data = owner, token.FindAllString(text, -1)
		if !ownerOK || !textOK || len(e.data) == 0 || e.isDirective() {
			return invalid
		}
		clear(r.setTTLs)
		if _, err := r.add(e); err != nil {
			return err
		}
	}
	return nil
}

// number reads digits that a pattern has matched, or returns 0 for none.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// substitute puts the counter in the place of each placeholder.
func substitute(template string, counter int) (text string, ok bool) {
	ok = true
	text = placeholder.ReplaceAllStringFunc(template, func(match string) string {
		parts := placeholder.FindStringSubmatch(match)
		value, width, base := counter+number(parts[1]), number(parts[2]), cmp.Or(parts[3], "d")
		switch {
		case match[0] == '\\':
			return match
		case match == "$$":
			return `\$`
		case match == "${" || value < 0 && base != "d":
			ok = false
			return ""
		case base == "n":
			return nibbles(value, width)
		case base == "N":
			return strings.ToUpper(nibbles(value, width))
		default:
			return fmt.Sprintf("%0*"+base, width, value)
		}
	})
	return text, ok
}

// nibbles spells a number as ip6.arpa does: a label for each hexadecimal digit, lowest first. The width counts the
// dots.
func nibbles(value, width int) string {
	digits := strings.Split(fmt.Sprintf("%x", value), "")
	slices.Reverse(digits)
	text := strings.Join(digits, ".")
	return (text + strings.Repeat(".0", width))[:max(width, len(text))]
}
