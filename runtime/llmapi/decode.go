package llmapi

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

// FieldDecoder is a field whose JSON has several shapes. [Decode] gives it any value, null included.
type FieldDecoder interface{ DecodeField(gjson.Result) }

// Decode fills what v points to from the JSON in data, and reports whether data had the expected
// type, such as an object for a struct. Fields are matched exactly, by their json tags.
//
// It exists because every text delta passes through it, and encoding/json takes several times as
// long. It is also more tolerant, as the servers differ:
//
//   - Null, or a value of another type, leaves its field as it was and costs no other field.
//   - An integer or a bool may come as a string, a bool as a number, and a list of one as that value alone.
//   - A pointer is set only by a value of exactly its type, so it tells whether there was one.
//   - A list replaces the contents of its slice, and reuses its memory. A list of structs takes only the objects.
//   - A [json.RawMessage] keeps any value as it was written.
//
// T must not contain itself.
func Decode[T any](data string, v *T) bool { return DecodeValue(gjson.Parse(data), v) }

// DecodeValue is [Decode] for the value that a [FieldDecoder] is given.
func DecodeValue[T any](value gjson.Result, v *T) bool {
	target := reflect.ValueOf(v).Elem()
	decode, cached := decoders.Load(target.Type())
	if !cached {
		decode, _ = decoders.LoadOrStore(target.Type(), newDecoder(target.Type()))
	}
	return decode.(decoder)(value, target)
}

// A decoder stores value in target, and reports whether value had exactly the type of target.
type decoder func(value gjson.Result, target reflect.Value) bool

// decoders holds the decoder of each [reflect.Type] that has been decoded.
var decoders sync.Map

func isCustom(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[FieldDecoder]())
}

func newDecoder(t reflect.Type) decoder {
	if isCustom(t) {
		return decodeCustom
	}
	if t == reflect.TypeFor[json.RawMessage]() {
		return decodeRaw
	}
	switch t.Kind() {
	case reflect.String:
		return decodeString
	case reflect.Bool:
		return decodeBool
	case reflect.Int, reflect.Int64:
		return decodeInt
	case reflect.Float64:
		return decodeFloat
	case reflect.Pointer:
		return newPointerDecoder(t.Elem())
	case reflect.Slice:
		return newSliceDecoder(t.Elem())
	case reflect.Struct:
		return newStructDecoder(t)
	}
	panic("llmapi: cannot decode into " + t.String())
}

func decodeCustom(value gjson.Result, target reflect.Value) bool {
	target.Addr().Interface().(FieldDecoder).DecodeField(value)
	return true
}

func decodeRaw(value gjson.Result, target reflect.Value) bool {
	target.SetBytes([]byte(value.Raw))
	return true
}

func decodeString(value gjson.Result, target reflect.Value) bool {
	if value.Type == gjson.String {
		target.SetString(value.Str)
	}
	return value.Type == gjson.String
}

func decodeBool(value gjson.Result, target reflect.Value) bool {
	if value.IsBool() || value.Bool() {
		target.SetBool(value.Bool())
	}
	return value.IsBool()
}

func decodeInt(value gjson.Result, target reflect.Value) bool {
	if value.Type == gjson.Number {
		target.SetInt(value.Int())
		return true
	}
	if n, err := strconv.ParseInt(value.Str, 10, 64); err == nil {
		target.SetInt(n)
	}
	return false
}

func decodeFloat(value gjson.Result, target reflect.Value) bool {
	if value.Type == gjson.Number {
		target.SetFloat(value.Num)
	}
	return value.Type == gjson.Number
}

func newPointerDecoder(elem reflect.Type) decoder {
	decode := newDecoder(elem)
	return func(value gjson.Result, target reflect.Value) bool {
		if value.Type == gjson.Null {
			return false
		}
		pointer := reflect.New(elem)
		exact := decode(value, pointer.Elem())
		if exact {
			target.Set(pointer)
		}
		return exact
	}
}

func newSliceDecoder(elem reflect.Type) decoder {
	decode := newDecoder(elem)
	needsObject := elem.Kind() == reflect.Struct && !isCustom(elem)
	return func(value gjson.Result, target reflect.Value) bool {
		add := func(_, item gjson.Result) bool {
			if needsObject && !item.IsObject() {
				return true
			}
			last := target.Len()
			target.Grow(1)
			target.SetLen(last + 1)
			target.Index(last).SetZero()
			decode(item, target.Index(last))
			return true
		}
		if value.IsArray() {
			target.SetLen(0)
			value.ForEach(add)
		} else if value.Type != gjson.Null {
			target.SetLen(0)
			add(gjson.Result{}, value)
		}
		return value.IsArray()
	}
}

func newStructDecoder(t reflect.Type) decoder {
	type field struct {
		name   string
		index  []int
		decode decoder
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name != "" && name != "-" {
			fields = append(fields, field{name, f.Index, newDecoder(f.Type)})
		}
	}
	return func(value gjson.Result, target reflect.Value) bool {
		if !value.IsObject() {
			return false
		}
		value.ForEach(func(key, member gjson.Result) bool {
			for i := range fields {
				if f := &fields[i]; f.name == key.Str {
					f.decode(member, target.FieldByIndex(f.index))
					break
				}
			}
			return true
		})
		return true
	}
}
