package exchange

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestTextThatBeginsLikeAnotherFormatIsText(t *testing.T) {
	for head, want := range map[string]string{
		"BMI,age\n22,41\n":                        "text/csv",
		"GIF89a,a format\n":                       "text/csv",
		"id,name,status\n1,printer,needs  HELP\n": "text/csv",
		"\x89PNG\r\n\x1a\n":                       "image/png",
		"ID3,name\n":                              "text/csv",
		"OTTO GmbH,120\n":                         "text/csv",
		"BM\x46\x00\x00\x00":                      "image/bmp",
		"ID3\x04\x00\x00\x00":                     "audio/mpeg",
	} {
		check.Equal(t, head, TypeOf("export", "text/csv", []byte(head)), want)
	}
}
