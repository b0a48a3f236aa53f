package hermes

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/llmapi"

	"github.com/tidwall/gjson"
)

func TestCommandHasAKindOnlyIfItRunsOneProgram(t *testing.T) {
	for command, program := range map[string]string{
		"rm -rf ./b1":                          "rm -r",
		"rm -f -R 'my dir' b{1,2} $OUT/*":      "rm -r",
		"cd app && rm -r a; rm -r b; echo ok":  "rm -r",
		"rm -rf a >/dev/null 2>&1 || true":     "rm -r",
		"rm /tmp/a":                            "rm",
		"sudo rm -rf a":                        "sudo rm -r",
		"./rm -rf a":                           "./rm -r",
		"git reset --hard":                     "git",
		"sudo -s rm -rf a":                     "",
		"rm -rf a && git push --force":         "",
		"git reset --hard; git push --force":   "",
		"rm /tmp/a; rm /tmp/b -r":              "",
		"rm -rf a\nreboot":                     "",
		"rm -rf a & reboot":                    "",
		"rm -rf $(reboot)":                     "",
		"rm -rf `reboot`":                      "",
		"rm -rf ${x@P}":                        "",
		"rm -rf a; echo key >> .ssh/keys":      "",
		"rm -rf a >/dev/null/../../etc/passwd": "",
		"rm -rf a; echo reboot | sh":           "",
		"bash -c 'rm -rf a; git push -f'":      "",
		"LD_PRELOAD=x rm -rf a":                "",
		"$RM -rf a":                            "",
		"echo rm -rf a":                        "",
		"":                                     "",
	} {
		check.Equal(t, command, soleProgram(command), program)
	}
}

func TestOnlyASinglePatternMakesAKind(t *testing.T) {
	const kind = "recursive delete, with rm -r"
	for fields, want := range map[string]string{
		`"description":"recursive delete","pattern_key":"recursive delete","pattern_keys":["recursive delete"]`: kind,
		`"description":"recursive delete"`:                                          kind,
		`"description":"recursive delete","smart_denied":true`:                      "",
		`"description":"two","pattern_keys":["recursive delete","SQL DROP"]`:        "",
		`"description":"recursive delete; SQL DROP"`:                                "",
		`"description":"[HIGH] a look-alike","pattern_keys":["tirith:homograph"]`:   "",
		`"description":"Security scan — [HIGH] a look-alike"`:                       "",
		`"description":"command parser limit exceeded"`:                             "",
		`"description":"a script can start processes","pattern_key":"execute_code"`: "",
		`"description":""`: "",
	} {
		var request inputRequest
		llmapi.DecodeValue(gjson.Parse(`{"command":"rm -rf a",`+fields+`}`), &request)
		check.Equal(t, fields, request.kind(), want)
	}
}
