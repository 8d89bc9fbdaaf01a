package yamlfile

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
)

// respell rewrites what YAML 1.2 and JSON allow but the parser refuses. It keeps every line in its place.
func respell(text []byte) []byte {
	if !json.Valid(text) {
		return regexp.MustCompile(`(?m)^%YAML 1\.2\b`).ReplaceAll(text, []byte("%YAML 1.1"))
	}
	jsonEscape := regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|\\.`)
	return jsonEscape.ReplaceAllFunc(text, func(escape []byte) []byte {
		var character string
		if len(escape) == len(`\n`) && escape[1] != '/' ||
			json.Unmarshal([]byte(`"`+string(escape)+`"`), &character) != nil {
			return escape
		}
		return bytes.Trim([]byte(strconv.QuoteToASCII(character)), `"`)
	})
}
