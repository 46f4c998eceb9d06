package info

import "regexp"

const hidden = "(hidden)"

var (
	// secretName matches the names of secrets. It leaves encryption.key-id, which only names a key.
	secretName = regexp.MustCompile(`(?i)secret|passw|passphrase|pwd|token|credential|authorization|jaas|connection.?string|` +
		`(access|account|private|api|shared|master).?key($|[^._-]|.[^i])|(^|[._-])(sas|pass)([._-]|$)|(^|[._-])(?:sse|encryption|footer|column|kms|signing|app)[._-]keys?$`)
	// secretInValue matches a URL's user and password, and a secret among a URL's or a connection string's parameters.
	secretInValue = regexp.MustCompile(`(?i)(://)[^/@\s]*:[^/\s]*(@)|((?:secret|password|pwd|token|sig|signature|credential|key)=)[^&;\s]+`)
)

// withoutSecrets is a precaution: tables should hold no credentials, but some do, and reports get pasted into tickets.
func withoutSecrets(properties map[string]string) map[string]string {
	shown := make(map[string]string, len(properties))
	for name, value := range properties {
		if secretName.MatchString(name) {
			shown[name] = hidden
		} else {
			shown[name] = secretInValue.ReplaceAllString(value, "${1}${3}"+hidden+"${2}")
		}
	}
	return shown
}
