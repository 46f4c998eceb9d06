package catalog

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"icefs/internal/store"
)

// vended is what one load of a table said about its storage.
type vended struct {
	properties        map[string]string
	received, expires time.Time
}

// usable reports whether it is fresh enough to be handed out without another request.
func (v vended) usable() bool {
	const margin = time.Minute
	if v.expires.IsZero() {
		return time.Since(v.received) < margin
	}
	return time.Until(v.expires) > margin
}

// vend merges the catalog's settings, the table's, and the storage credential
// with the longest prefix of the metadata file. Later ones win, as in Java.
func vend(config configAnswer, answer tableAnswer) vended {
	var credential map[string]string
	longest, location := -1, store.Canonical(answer.MetadataLocation)
	for _, candidate := range answer.StorageCredentials {
		fits := strings.HasPrefix(answer.MetadataLocation, candidate.Prefix) || strings.HasPrefix(location, candidate.Prefix)
		if fits && len(candidate.Prefix) > longest {
			credential, longest = candidate.Config, len(candidate.Prefix)
		}
	}
	const expiresAt = "s3.session-token-expires-at-ms"
	v, expiry := vended{properties: map[string]string{}, received: time.Now()}, ""
	for _, layer := range []map[string]string{config.Defaults, config.Overrides, answer.Config, credential} {
		if layer["s3.access-key-id"] != "" { // a token belongs to the key that it came with
			delete(v.properties, "s3.session-token")
			delete(v.properties, expiresAt)
			expiry = ""
		}
		for name, value := range layer {
			if family, _, _ := strings.Cut(name, "."); family == "s3" || family == "gcs" || family == "adls" || name == "client.region" {
				v.properties[name] = value
			}
			if name == "gcs.oauth2.token-expires-at" || strings.HasPrefix(name, "adls.sas-token-expires-at-ms.") {
				expiry = value
			}
		}
		expiry = cmp.Or(layer[expiresAt], layer["expiration-time"], expiry) // the second is Polaris's name
	}
	if ms, err := strconv.ParseInt(expiry, 10, 64); err == nil && ms > 0 {
		v.expires = time.UnixMilli(ms)
	}
	return v
}
