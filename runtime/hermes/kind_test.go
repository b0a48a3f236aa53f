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
		"git reset --hard":                     "git reset",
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
		`rm -rf "a\"; b" c\ d`:                 "rm -r",
		`rm -rf "$(reboot)"`:                   "",
		`rm -rf "${x@P}"`:                      "",
		`rm -rf $'a\''; reboot #'`:             "",
		`rm -rf 'a\'; reboot #'`:               "",
		`rm -rf "a\\"; reboot #"`:              "",
		`rm -rf 'a; reboot`:                    "",
		`rm -rf a; [ -v 'b[$(reboot)]' ]`:      "",
		`ssh host rm -rf a \; reboot`:          "",
		`git $ACTION -f`:                       "",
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

func kindOf(reason, command string) string {
	return inputRequest{Description: reason, Command: command}.kind()
}

// Hermes gives the same reason for both commands of each pair.
func TestSecondDangerMakesAnotherKind(t *testing.T) {
	for _, c := range [][3]string{
		{"git reset --hard", "git reset --hard", "git push --force; echo git reset --hard"},
		{"recursive delete", "git rm -r docs", "git push --force # rm -r"},
		{"recursive delete", "ssh web rm -rf a", "ssh web mkfs.ext4 disk rm -r"},
		{"recursive delete", "docker exec web rm -rf a", "docker stop db; echo rm -r"},
		{"recursive delete", "rm -rf b1", "rm -rf ~/.s'sh'"},
		{"recursive delete", "rm -rf b1", "cd /etc && rm -rf nginx"},
		{"find -delete", "find . -name '*.o' -delete", "find . -exec git push -f + -delete"},
		{"SQL DROP", "psql -c 'DROP TABLE a'", "psql -c 'DROP TABLE b' -c 'delete  from users'"},
		{"SQL DROP", "psql -c 'DROP TABLE a'", "psql -c 'DROP DATABASE shop'"},
		{"overwrite project env/config file", "cp sample .env", "cp key ~/.ssh/authorized_keys; ls .env"},
		{"overwrite project env/config file", "cp sample app/config.yaml", "cp mine ~/.hermes/config.yaml"},
	} {
		granted := kindOf(c[0], c[1])
		check.Equal(t, c[1]+" has a kind", granted != "", true)
		check.Equal(t, c[2]+" has that kind", kindOf(c[0], c[2]) == granted, false)
	}
}

func TestEverydaySeriesHasOneKind(t *testing.T) {
	for kind, commands := range map[string][]string{
		"rm -r": {
			`rm -rf "old (copy)"`, `rm -rf my\ dir`, `rm -rf "${OUT}/b1"`, "rm -rf b && mkdir -p b", "[ -d b ] && rm -rf b",
			"rm -rfv b 2>&1 | tail -3", `rm -rf b; echo "exit: $?"`, "rm -rf ./docker node_modules/.bin",
		},
		"sqlite3 and drop table": {`sqlite3 shop.db "DROP TABLE a;"`, `sqlite3 shop.db 'drop table b; select count(*) from c;'`},
		"find and rm":            {`find a -name '*.o' -exec rm {} \;`, `find b -exec rm {} +`},
		"git push":               {"git push --force origin a", "cd b && git push --force"},
		"systemctl":              {"systemctl stop a", "systemctl restart b"},
		"python3":                {`python3 -c "print(1)"`, `python3 -c 'import os; print(os.getcwd())'`},
	} {
		for _, command := range commands {
			check.Equal(t, command, kindOf("a reason", command), "a reason, with "+kind)
		}
	}
}
