package settings

import (
	"os"
	"regexp"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestTheManualListsEverySetting(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/settings.md")
	check.NoError(t, err)
	documented := map[Name]Variable{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z0-9_]+)`( 🔑)? \\| `?([^|`]*)`? ?\\|").FindAllStringSubmatch(string(page), -1) {
		documented[Name(row[1])] = Variable{Name: Name(row[1]), Secret: row[2] != "", Default: row[3]}
	}
	for _, v := range Variables() {
		if documented[v.Name] != v {
			t.Errorf("the code has %+v, and the manual %+v", v, documented[v.Name])
		}
		delete(documented, v.Name)
	}
	for name := range documented {
		t.Errorf("the manual has %s, and the code does not", name)
	}
}
