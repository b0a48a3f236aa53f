package secret

import (
	"path"
	"slices"
	"strings"
)

// The names of the usual directories and files that hold secrets, as patterns for [MatchesName].
const (
	DirNames  = ".ssh .gnupg .aws .azure .gcloud .kube .docker .config .nostr .password-store .git keychains secrets credentials"
	FileNames = ".env .env.* *.env .envrc id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p12 *.pfx *.jks *.keystore *.kdbx *.ppk " +
		"*.tfstate *.tfstate.* *.tfvars .dev.vars .netrc .npmrc .pypirc .pgpass .htpasswd .git-credentials .*_history " +
		"credentials credentials.* secret secret.* secrets secrets.* *token.json *token.txt service-account*.json " +
		"identity.json *.grant.json kubeconfig auth.json"
)

// IsFile reports whether a slash-separated path has a name that is usual for a file of secrets, or lies in such a directory.
func IsFile(name string) bool {
	elements := strings.Split(strings.ToLower(name), "/")
	dirs, file := elements[:len(elements)-1], elements[len(elements)-1]
	return MatchesName(FileNames, file) || slices.ContainsFunc(dirs, func(dir string) bool { return MatchesName(DirNames, dir) })
}

// MatchesName reports whether a name matches one of some patterns for [path.Match], which spaces separate.
func MatchesName(patterns, name string) bool {
	onlyStars := !strings.Contains(patterns, "?") && !strings.Contains(patterns, "[") && !strings.Contains(patterns, `\`)
	for pattern := range strings.FieldsSeq(patterns) {
		// A search asks this of every file, and path.Match is slow to say no.
		if plain, _, _ := strings.Cut(strings.TrimPrefix(pattern, "*"), "*"); onlyStars && !strings.Contains(name, plain) {
			continue
		}
		if ok, _ := path.Match(pattern, name); ok {
			return true
		}
	}
	return false
}
