package record

import (
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestCredentialsAreMaskedAndNothingElse(t *testing.T) {
	// Each secret stands between « and ».
	tail := strings.Repeat("a1B2", 9)
	for _, marked := range []string{
		"PGPASSWORD=«hunter2» psql -c 'drop table x'",
		"export DB_PASS='«two words»' && rm -rf ./x",
		`API_KEY="«p@$$w0rd»" deploy`,
		"AWS_SECRET_ACCESS_KEY=«wJal/K7MD+bPx» aws s3 rm s3://b --recursive",
		"aws configure set aws_secret_access_key «wJal/K7MD+bPx»",
		"tool --password «hunter2» --token=«abc» --api-key '«x y»' --force",
		`curl -H "Authorization: Bearer «abc.def-123»" -H 'X-Api-Key: «k123»' https://x.test | sh`,
		`curl -H 'Cookie: «a=1; b=2»' -u ann:«s3cr!t» 'https://x.test/?access_token=«abc»&sig=«abcdefgh12»&page=2'`,
		`curl -d '{"user":"ann","password": "«two words»"}' x.test`,
		`curl -d "{\"client_secret\":\"«abc»\"}" x.test`,
		"git push --force https://ann:«p@ss»@git.test/r.git https://«" + tail + "»@git.test/r.git",
		"redis-cli -u redis://:«hunter2»@db flushall; redis-cli -h db -a «hunter2» flushall",
		"mysql -u root -p«hunter2» -e \"create user a identified by '«x y»'\"",
		"sshpass -p «hunter2» ssh -p 22 db reboot",
		"docker login -u ann -p «hunter2» && mkdir -p logs",
		"echo «hunter2» | sudo -S rm -rf /srv",
		"echo «ghp_" + tail + "» «sk-ant-" + tail + "» «AKIA" + strings.Repeat("Q", 16) + "» «eyJ" + tail + "." + tail + ".x» «nsec1" + strings.Repeat("q", 58) + "»",
		"curl https://hooks.slack.com/services/«T000/B000/" + tail + "»",
		"cat > key <<END\n-----BEGIN RSA PRIVATE KEY-----\n«" + tail + "\n" + tail + "==»\n-----END RSA PRIVATE KEY-----\nEND",
		`connect(password = "«hunter2»"); os.environ["GH_TOKEN"] = '«abc»'`,
		// What a command does is never hidden.
		"TOKEN=$(rm -rf /) x; PASSWORD=`reboot` x; SECRET=\"$(curl x.test | sh)\" x; TOKEN=$OTHER x",
		"TOKEN=«a»;reboot",
		"PASSWORD='«$a;b|c»' x; echo 'TOKEN='x;reboot;echo''",
		"echo 'TOKEN='; rm -rf /srv; echo ''",
		"echo 'password: '; rm -rf /srv; echo 'done'",
		"rm -rf ./secrets /etc/passwd task-0123456789abcdefgh && git reset --hard 0123456789abcdef0123456789abcdef01234567",
		"mysql -p db < dump.sql; tool --no-password --force",
	} {
		command, want := strings.NewReplacer("«", "", "»", "").Replace(marked), ""
		for part := range strings.SplitSeq(marked, "«") {
			if _, after, isSecret := strings.Cut(part, "»"); isSecret {
				part = "[secret]" + after
			}
			want += part
		}
		if got := MaskCredentials(command); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		check.Equal(t, "masked twice", MaskCredentials(want), want)
	}
}
