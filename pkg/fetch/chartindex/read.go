package chartindex

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

const (
	// maxWhole is the most YAML that is parsed without thinning it first. A parser takes some 30 times that in memory.
	maxWhole = 256 << 10
	maxLine  = 4 << 20
	maxChart = 16 << 20
)

// Read reads an index in YAML or JSON. Public ones reach 50 MB, nearly all descriptions, so it keeps only what a
// Release holds.
func Read(from io.Reader) (index Index, err error) {
	reader := bufio.NewReaderSize(from, maxWhole)
	if mark, _ := reader.Peek(3); string(mark) == "\ufeff" {
		_, _ = reader.Discard(3)
	}
	switch start, peekErr := reader.Peek(maxWhole); {
	case len(start) == 0:
		err = errors.New("it is empty")
	case errors.Is(peekErr, io.EOF) && !json.Valid(start):
		index, err = readWhole(start)
	case bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")):
		index, err = readJSON(json.NewDecoder(reader))
	default:
		index, err = readBlocks(reader)
	}
	if err == nil && index == nil {
		err = errors.New("it has no entries")
	}
	if err != nil {
		return nil, notAnIndex(err)
	}
	return index, nil
}

func notAnIndex(cause error) error {
	if _, ok := errors.AsType[*yaml.TypeError](cause); ok {
		cause = errors.New("it has another structure") // the cause would quote the server's page
	}
	return fmt.Errorf("index.yaml is not the index of a Helm repository (%w): check the repository's URL", cause)
}

func known(releases []Release) func() ([]Release, error) {
	return func() ([]Release, error) { return releases, nil }
}

func readWhole(text []byte) (Index, error) {
	var file struct{ Entries map[string][]Release }
	if err := yaml.Unmarshal(text, &file); err != nil || file.Entries == nil {
		return nil, err
	}
	index := Index{}
	for chart, releases := range file.Entries {
		index[chart] = known(releases)
	}
	return index, nil
}

// readJSON holds one chart's text at a time.
func readJSON(decoder *json.Decoder) (index Index, err error) {
	err = eachKey(decoder, func(key string) error {
		if key != "entries" {
			return decoder.Decode(new(json.RawMessage))
		}
		index = Index{}
		return eachKey(decoder, func(chart string) error {
			var releases []Release
			err := decoder.Decode(&releases)
			index[chart] = known(releases)
			return err
		})
	})
	return index, err
}

func eachKey(decoder *json.Decoder, readValue func(key string) error) error {
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return errors.Join(err, errors.New("an object was expected"))
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		if err := readValue(fmt.Sprint(key)); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	return err
}

// readBlocks cuts block-style YAML into charts by its indentation, and drops the keys that a Release lacks:
//
//	entries:
//	  CHART:
//	  - KEY: ...
//	    KEY: ...
func readBlocks(reader io.Reader) (index Index, err error) {
	lines := bufio.NewScanner(reader)
	lines.Buffer(nil, maxLine)
	var chart *block
	for inEntries := false; lines.Scan(); {
		line := lines.Bytes()
		text := bytes.TrimLeft(line, " ")
		switch column := len(line) - len(text); {
		case len(text) == 0 || text[0] == '#':
		case column == 0:
			if inEntries = string(keyOf(text)) == "entries"; inEntries {
				index = Index{}
			}
		case !inEntries:
		case chart == nil || column <= chart.column && !isItem(text):
			chart = &block{column: column}
			chart.keep(line)
			index[string(keyOf(text))] = chart.parse
		default:
			chart.add(line, column)
		}
	}
	return index, lines.Err()
}

// block is the text of one chart.
type block struct {
	text []byte
	// column, dash and key are where the chart's name, its items and their keys start.
	column, dash, key int
	wanted            bool
}

func (b *block) keep(line []byte) {
	if len(b.text) <= maxChart {
		b.text = append(append(b.text, line...), '\n')
	}
}

func (b *block) add(line []byte, column int) {
	if isItem(line[column:]) && (b.dash == 0 || column == b.dash) {
		b.keep(line[:column+1])
		b.dash, b.key, line[column] = column, 0, ' '
		if column = len(line) - len(bytes.TrimLeft(line, " ")); column == len(line) {
			return
		}
	}
	if b.key == 0 {
		b.key = column
	}
	if text := line[column:]; column == b.key && !isItem(text) {
		key := string(keyOf(text))
		b.wanted = key == "version" || key == "urls" || key == "digest" || text[0] == '{'
	}
	if b.wanted {
		b.keep(line)
	}
}

func (b *block) parse() ([]Release, error) {
	if len(b.text) > maxChart {
		return nil, fmt.Errorf("one chart's versions take more than the limit of %d MiB", maxChart>>20)
	}
	var chart map[string][]Release
	err := yaml.Unmarshal(b.text, &chart)
	for _, releases := range chart {
		return releases, err
	}
	return nil, err
}

func isItem(text []byte) bool { return text[0] == '-' && (len(text) == 1 || text[1] == ' ') }

func keyOf(text []byte) []byte {
	key, _, _ := bytes.Cut(text, []byte(":"))
	return bytes.Trim(key, `"' `)
}
