package exchange

import (
	"path"
	"slices"
	"strings"
)

// These are patterns for [path.Match], in lower case and separated by spaces.
const (
	systemDirs = "etc proc sys boot"
	secretDirs = ".ssh .gnupg .aws .azure .gcloud .kube .docker .config .nostr .password-store .git keychains secrets credentials"
	// secretFiles includes what Hermes keeps in its home, which may have any name.
	secretFiles = ".env .env.* *.env .envrc id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p12 *.pfx *.jks *.kdbx *.ppk *.tfstate " +
		".netrc .npmrc .pypirc .pgpass .htpasswd .git-credentials .*_history credentials credentials.* secret secret.* secrets secrets.* " +
		"*token.json *token.txt identity.json *.grant.json kubeconfig auth.json config.yaml config.yaml.* state.db* soul.md memory.md user.md"
	// hermesOutputDirs are the places in Hermes's home where its tools leave what they make.
	hermesOutputDirs = "cache *_cache *screenshots images audio videos documents output outputs workspace sandboxes tmp"
)

// isSensitive reports whether a path plainly names a secret, a file of the system or Hermes's own
// configuration. It goes by the name alone, since the file is on a machine that we may not see.
func isSensitive(name string) bool {
	name = path.Clean(strings.ToLower(strings.ReplaceAll(name, `\`, "/")))
	elements := strings.FieldsFunc(name, isSeparator)
	if len(elements) == 0 {
		return true
	}
	dirs, file := elements[:len(elements)-1], elements[len(elements)-1]
	// A path that climbs may reach the top, and on macOS /etc is also /private/etc.
	fromTop := slices.DeleteFunc(slices.Clone(elements), func(e string) bool { return e == ".." || e == "private" })
	if len(fromTop) > 1 && (name[0] == '/' || elements[0] == "..") {
		if matches(systemDirs, fromTop[0]) || fromTop[0] == "dev" && fromTop[1] != "shm" {
			return true
		}
	}
	has := func(dirs []string, patterns string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return matches(patterns, dir) })
	}
	home := slices.Index(dirs, ".hermes")
	isOutput := home < 0 || has(dirs[home:], hermesOutputDirs) || isDocument(file) && !hasExtension(file, archiveExtensions)
	return matches(secretFiles, file) || has(dirs, secretDirs) || !isOutput
}

func matches(patterns, name string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		if ok, _ := path.Match(pattern, name); ok {
			return true
		}
	}
	return false
}
