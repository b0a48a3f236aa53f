package transport

import (
	"fmt"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestAnAddressIsHTTPAndHoldsNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		" HTTPS://llm.example/v1 ":       "https://llm.example/v1 <nil>",
		"http://[::1]:8642":              "http://[::1]:8642 <nil>",
		"https://llm.example/@cf/v1":     "https://llm.example/@cf/v1 <nil>",
		"llm.example:80":                 `got "llm.example:80"`,
		"ws://llm.example:80":            `got "ws://llm.example:80"`,
		"me:hunter2":                     "expected an http or https URL",
		"ws://me:hunter2@llm.example:80": "expected an http or https URL",
		"ws://llm.example":               "expected an http or https URL",
		"http://:80":                     "expected an http or https URL",
		"me:hunter2@llm.example":         "expected an http or https URL",
		"https://me:hunter2@llm.example": "must hold no login",
		"https://llm.example?k=hunter2":  "must hold no login",
		"https://llm.example/v1?":        "must hold no login",
		"https://llm.example/#hunter2":   "must hold no login",
	} {
		got := fmt.Sprintln(ParseAddress(text))
		check.Contains(t, got, want)
		check.Lacks(t, got, "hunter2")
	}
}
