package secret

import (
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestASecretIsFoundAtEveryOffsetOfALongText(t *testing.T) {
	for _, values := range [][]string{{"Short_k1"}, {"sk-Abc_0123456789", "a-much-longer-secret-0123456789abcdef"}} {
		set := Set{}.With(values...)
		for _, value := range values {
			for offset := range 2 * len(value) {
				long, short := strings.Repeat(".", sampleFrom), strings.Repeat(".", offset)
				check.Equal(t, "near the start", set.Mask(short+strings.ToUpper(value)+long) == short+Placeholder+long, true)
				check.Equal(t, "at the end", set.Mask(long+short+value) == long+short+Placeholder, true)
			}
		}
		check.Equal(t, "in other text", set.mayOccurIn(strings.Repeat("GET /health 200\n", sampleFrom)), false)
	}
}
