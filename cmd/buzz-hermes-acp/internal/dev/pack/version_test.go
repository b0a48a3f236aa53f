package main

import (
	"os/exec"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

// history is in the order in which the builds would be made.
var history = []struct {
	description string
	commits     int
	want        string
}{
	{"dev", 0, "0.0.0+0.dev"},
	{"f898f2d", 99, "0.0.0+99.f898f2d"},
	{"1234567-dirty", 100, "0.0.0+100.1234567.dirty"},
	{"my_tag/x-2-gabc1234", 102, "0.0.0+102.my.tag.x.2.gabc1234"},
	{"v1.2.0-rc-1", 103, "1.2.0~rc.1"},
	{"v1.2.0-rc-1-2-gabc1234", 105, "1.2.0~rc.1+2.gabc1234"},
	{"v1.2.0", 106, "1.2.0"},
	{"v1.2.0-dirty", 106, "1.2.0+0.dirty"},
	{"v1.2.0-9-gfbc1234", 115, "1.2.0+9.gfbc1234"},
	{"v1.2.0-10-gabc1234-dirty", 116, "1.2.0+10.gabc1234.dirty"},
	{"1.10", 117, "1.10"},
}

func TestEveryDescriptionGivesAPackageVersion(t *testing.T) {
	for _, build := range history {
		check.Equal(t, build.description, packageVersion(build.description, build.commits), build.want)
	}
}

func TestALaterBuildIsAnUpgrade(t *testing.T) {
	for tool, isOlder := range map[string]func(a, b string) bool{
		"dpkg": func(a, b string) bool { return exec.Command("dpkg", "--compare-versions", a, "lt", b).Run() == nil },
		"rpm": func(a, b string) bool {
			out, _ := exec.Command("rpm", "--eval", `%{lua: print(rpm.vercmp("`+a+`", "`+b+`"))}`).Output()
			return string(out) == "-1\n"
		},
	} {
		t.Run(tool, func(t *testing.T) {
			if _, err := exec.LookPath(tool); err != nil {
				t.Skip(err)
			}
			for i, build := range history[1:] {
				check.Equal(t, history[i].want+" is before "+build.want, isOlder(history[i].want, build.want), true)
			}
		})
	}
}
