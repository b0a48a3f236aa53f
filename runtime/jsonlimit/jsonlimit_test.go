package jsonlimit

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/check"
)

var small = Limits{Bytes: 1000, Entries: 3, Values: 5}

func TestEachLimitIsExactAndNamed(t *testing.T) {
	deep := Limits{Bytes: 1000, Entries: 1, Values: 1000}
	for _, c := range []struct {
		limits     Limits
		json, want string
	}{
		{small, `[1, [ ], {}]`, "<nil>"},
		{small, `[1,2,3,4]`, "more than the limit of 3 entries in one list or object"},
		{small, `{"a":1,"b":2,"c":3,"d":4}`, "more than the limit of 3 entries in one list or object"},
		{small, `[[1,2,3],4]`, "<nil>"},
		{small, `[[1,2,3],4,5]`, "more than the limit of 5 JSON values"},
		{small, `["\",,,,[[[[", "\\"]`, "<nil>"},
		{small, `["\\",1,2,3]`, "more than the limit of 3 entries in one list or object"},
		{small, `]]],,,,`, "more than the limit of 3 entries in one list or object"},
		{small, strings.Repeat(" ", 1000), "<nil>"},
		{small, strings.Repeat(" ", 1001), "more than the limit of 1000 bytes"},
		{deep, strings.Repeat("[", maxDepth), "<nil>"},
		{deep, strings.Repeat("[", maxDepth+1), "more than the limit of 200 levels of nesting"},
	} {
		check.Equal(t, c.json, fmt.Sprint(c.limits.Check([]byte(c.json))), c.want)
		_, err := io.ReadAll(c.limits.Reader(iotest.OneByteReader(strings.NewReader(c.json))))
		check.Equal(t, c.json+" in pieces", fmt.Sprint(err), c.want)
	}
}

func TestEventsAreCountedOneByOne(t *testing.T) {
	for stream, fits := range map[string]bool{
		strings.Repeat("data: [1,2,3]\n\n", 500):       true,
		strings.Repeat("data: [1,2,3]\r\n\r\n", 500):   true,
		strings.Repeat("data: 1\n", 500):               false,
		"data: [1,2,\ndata: 3,4]\n\n":                  false,
		": a \" in a comment\ndata: [1,2,3,4,5,6]\n\n": false,
	} {
		for _, from := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
			got, err := io.ReadAll(small.EventReader(from))
			check.Equal(t, stream[:20], err == nil && string(got) == stream, fits)
		}
	}
}

func TestTheCountIsThatOfTheDecodedValues(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`[\\",\[\]{} a]{0,6}`)
		value := rapid.MapOf(text, rapid.SliceOf(text)).Draw(t, "value")
		want := len(value)
		for _, list := range value {
			want += len(list)
		}
		data, err := json.MarshalIndent(value, "", " ")
		check.NoError(t, err)
		check.NoError(t, Limits{Bytes: len(data), Entries: want, Values: want}.Check(data))
		check.Equal(t, "refused with one fewer", Limits{Bytes: len(data), Entries: want, Values: want - 1}.Check(data) != nil, true)
	})
}

func TestEncodedSizeIsNeverTooSmall(t *testing.T) {
	check.Equal(t, "size", EncodedSize("aé\n<\xff"), 1+2+2+6+6)
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text") + string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
		data, err := json.Marshal(text)
		check.NoError(t, err)
		check.Equal(t, "enough", EncodedSize(text) >= len(data)-len(`""`), true)
	})
}

func TestADocumentMustBeLongEnoughForItsObjects(t *testing.T) {
	limits := Limits{Bytes: 1 << 20, Entries: 1 << 20, Values: 1 << 20, BytesPerObject: 40}
	objects := "[" + strings.Repeat("{},", freeObjects+999) + `"{"`
	for size, want := range map[int]string{40_000: "<nil>", 39_990: "more than the limit of 10999 objects for its length"} {
		document := objects + ",{}" + strings.Repeat(" ", size-len(objects)-len(",{}]")) + "]"
		check.Equal(t, "whole", fmt.Sprint(limits.Check([]byte(document))), want)
		_, err := io.ReadAll(limits.Reader(strings.NewReader(document)))
		check.Equal(t, "read", fmt.Sprint(err), want)
		_, err = io.ReadAll(limits.EventReader(strings.NewReader(strings.Repeat(document+"\n\n", 2))))
		check.Equal(t, "as events", fmt.Sprint(err), want)
	}
}
