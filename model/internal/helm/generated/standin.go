package generated

import (
	"crypto/sha3"
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/clusterctl/clusterctl/tasks/kube/record"
)

// standIn returns a result that differs from the given one, which may be nil, in every part.
func standIn(kind reflect.Type, result json.RawMessage) json.RawMessage {
	other := reflect.New(kind)
	_ = json.Unmarshal(result, other.Interface()) // without one, the zero value will do
	switch value := other.Interface().(type) {
	case *time.Time:
		*value = value.AddDate(1, 1, 1).Add(time.Hour + time.Minute + 1_111_111_111*time.Nanosecond)
	case *int:
		*value++
	case *string:
		*value = Scramble(*value)
	default:
		for _, field := range other.Elem().Fields() {
			field.SetString(Scramble(field.String()))
		}
	}
	data, _ := json.Marshal(other.Interface())
	return data
}

// Scramble returns other text of the same shape: each letter and digit gives way to the next.
func Scramble(text string) string {
	out := []byte(text)
	for i, b := range out {
		for _, class := range []string{"az", "AZ", "09"} {
			if class[0] <= b && b <= class[1] {
				out[i] = class[0] + (b-class[0]+1)%(class[1]-class[0]+1)
			}
		}
	}
	if string(out) == text {
		return text + "x"
	}
	return string(out)
}

// ScrambleContent returns a stand-in for what lookup found in a field. Base64 stays base64.
func ScrambleContent(content any) any {
	switch content := content.(type) {
	case map[string]any:
		other := make(map[string]any, len(content))
		for key, value := range content {
			other[key] = ScrambleContent(value)
		}
		return other
	case []any:
		other := make([]any, len(content))
		for i, item := range content {
			other[i] = ScrambleContent(item)
		}
		return other
	case int64:
		return content + 1
	case string:
		layers := record.Layers(content)
		text := Scramble(layers[len(layers)-1])
		for range layers[1:] {
			text = base64Of(text)
		}
		return text
	}
	return content
}

// derived returns a result that is the same each time for one record and place, or nil if the function has none.
func (v *Values) derived(function, position string, arguments []any) json.RawMessage {
	seed := []byte(v.Digest(position))
	var result any
	switch function {
	case "randAlphaNum", "randAlpha", "randAscii", "randNumeric":
		alphabet := "abcdefghijklmnopqrstuvwxyz"
		length, _ := arguments[0].(int)
		if function == "randNumeric" {
			alphabet = "0123456789"
		} else {
			alphabet += strings.ToUpper(alphabet)
		}
		text := sha3.SumSHAKE128(seed, max(length, 0))
		for i, b := range text {
			text[i] = alphabet[int(b)%len(alphabet)]
		}
		result = string(text)
	case "uuidv4":
		result = uuid.NewSHA1(uuid.Nil, seed)
	case "now":
		result = v.Created
	default:
		return nil
	}
	data, _ := json.Marshal(result) // It is text or a time.
	return data
}
