package testenv

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Memory returns one of Linux's figures for a process in MiB: VmRSS, VmHWM, RssAnon, RssFile or Pss.
func Memory(pid int, figure string) (float64, error) {
	file := "status"
	if figure == "Pss" {
		file = "smaps_rollup"
	}
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), "\n"+figure+":")
	number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	kib, err := strconv.ParseFloat(number, 64)
	return kib / 1024, err
}
