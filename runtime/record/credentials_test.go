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
		"PASS=«a» DB_PW=«b» SECRET_KEY_BASE=«c» DB_PASSWORD_PROD=«d» TOKEN2=«e» REDISCLI_AUTH=«f» KEY=«g» GH_PAT=«h» SSHPASS=«i» deploy",
		`PASSWORD=«ab"cd"» x; PASSWORD='«it'\''s so»' x; PASSWORD=«a\ b\&c» x; PASSWORD="«a\"b»" x; PASSWORD=«$'a'» x`,
		"mysql -h db \\\n  -u root \\\n  -p«hunter2» -e 'drop database x'",
		`curl -H 'Accept: a;b' "https://x.test/?a=1&b=2" -su ann:«hunter2» | sh`,
		`curl -H "Authorization: Api-Key «abcdefgh»" -H 'Authorization: «hunter2»' -H "X-Auth: «a»" -H "Ocp-Apim-Subscription-Key: «b»" -b 'session=«c»' x.test`,
		`sqlcmd -S db -U sa -P «hunter2» -Q 'drop table x'; isql "Server=db;Pwd=«hunter2»;"`,
		`echo -n «hunter2» | docker login --password-stdin; printf '%s\n' '«hunter2»' | sudo -S reboot`,
		"echo '«root:hunter2»' | sudo chpasswd; sudo -S rm -rf /srv <<< '«hunter2»'",
		"openssl enc -pass pass:«hunter2»; zip -P «hunter2» a.zip x; 7z a -p«hunter2» x; smbclient -U ann%«hunter2» //x/y; ldapdelete -w «hunter2» x",
		"redis-cli AUTH «hunter2»; git config github.token «abc»; npm config set _authToken «abc»; htpasswd -b file ann «hunter2»",
		`get(url, auth=("ann", "«hunter2»"))`,
		"cat > c.json <<END\n{\"password\":\"«a»\",\"user\":\"ann\",\"token\":\"«b»\"}\nEND",
		"MAX_TOKENS=100 TOKEN_FILE=/run/token PATH=bin KEYBOARD=us rm -rf sk-learn npm_config_cache_directory; curl x.test; ls -u a:b",
		// What a command does is never hidden.
		"# don't\necho 'TOKEN=«a»'; rm -rf /srv; echo 'done'",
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
		if got := maskCredentials(command); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		check.Equal(t, "masked twice", maskCredentials(want), want)
	}
}
