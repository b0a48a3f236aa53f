package settings

import (
	"fmt"
	"runtime"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestTurnsAtOnceGrowWithTheCoresOfALocalHermes(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, c := range []struct {
		cores int
		env   Values
		want  int
	}{
		{1, Values{}, 6},
		{4, Values{}, 8},
		{32, Values{HermesURL: "http://localhost:8642/p/scout"}, 10},
		{32, Values{HermesURL: "https://hermes.invalid"}, 6},
		{32, Values{maxTurnsName: "6"}, 6},
	} {
		runtime.GOMAXPROCS(c.cores)
		b, _ := Source{Env: c.env}.Buzz(false) // it has no relay
		check.Equal(t, fmt.Sprint(c.cores, " cores and ", c.env), b.MaxTurns, c.want)
	}
}
