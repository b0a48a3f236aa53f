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
		cores       int
		env         Values
		want, ahead int
	}{
		{1, Values{}, 6, 3},
		{4, Values{}, 8, 1},
		{32, Values{HermesURL: "http://localhost:8642/p/scout"}, 10, 0},
		{32, Values{HermesURL: "https://hermes.invalid"}, 6, 3},
		{32, Values{maxTurnsName: "6"}, 6, 0},
	} {
		runtime.GOMAXPROCS(c.cores)
		b, _ := Source{Env: c.env}.Buzz(false) // it has no relay
		check.Equal(t, fmt.Sprint(c.cores, " cores and ", c.env), []int{b.MaxTurns, b.TurnsAhead}, []int{c.want, c.ahead})
	}
}
