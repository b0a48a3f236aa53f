package media

import "testing"

func TestText(t *testing.T) {
	for _, in := range []string{"é\n", "\ufeffé\n", "\xff\xfe\xe9\x00\n\x00", "\xfe\xff\x00\xe9\x00\n"} {
		if got, ok := Text([]byte(in)); !ok || got != "é\n" {
			t.Errorf("Text(%q) = %q, %t", in, got, ok)
		}
	}
	for _, in := range []string{"a\x00b", pngSignature, "\xff\xfe\x00\x00"} {
		if _, ok := Text([]byte(in)); ok {
			t.Errorf("%q counts as text", in)
		}
	}
}
