package recorder

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// TestJSONHasEveryField fills a value, writes it, and has encoding/json read it.
func TestJSONHasEveryField(t *testing.T) {
	for _, want := range []interface{ json() []byte }{new(Header), new(Line)} {
		v := reflect.ValueOf(want).Elem()
		for i := range v.NumField() {
			switch f := v.Field(i); {
			case f.CanInt():
				f.SetInt(int64(i + 1))
			case f.CanUint():
				f.SetUint(^uint64(i))
			case f.Kind() == reflect.Bool:
				f.SetBool(true)
			default:
				f.SetString(v.Type().Field(i).Name + "\"\\\n\x00µ")
			}
		}
		got := reflect.New(v.Type()).Interface()
		if err := json.Unmarshal(want.json(), got); err != nil {
			t.Fatalf("%s: %v", want.json(), err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}
