package azurestore

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"icefs/internal/base/lazy"
	"icefs/internal/store"
)

// The properties have the names that Java's ADLSFileIO gives them. An account's host, or its name, follows the first two.
const (
	propSAS         = "adls.sas-token."
	propConnection  = "adls.connection-string."
	propAccountName = "adls.auth.shared-key.account.name"
	propAccountKey  = "adls.auth.shared-key.account.key"
	propToken       = "adls.token"
	propAnonymous   = "adls.anon" // PyIceberg's
)

// PropertyNames are the properties that the driver reads, besides store.PatienceProperties.
var PropertyNames = []string{propSAS, propConnection, propAccountName, propAccountKey, propToken, propAnonymous}

var (
	bucketPattern = lazy.Regexp(`^([$\w][\w-]{0,62})@(([\w-]+)(?:\.[\w-]+)*(?::\d+)?)$`)
	// azureHost matches the hosts that may be sent the user's token unasked. Metadata can name any other.
	azureHost      = regexp.MustCompile(`(?i)^([\w-]+(?:\.z\d+|\.privatelink)?)\.(?:dfs|blob)\.(core\.windows\.net|core\.chinacloudapi\.cn|core\.usgovcloudapi\.net|storage\.azure\.net|fabric\.microsoft\.com)$`)
	errUnknownHost = errors.New("is not a host of Azure Storage")
)

// settings say how to reach one container.
type settings struct {
	container, host, endpoint string
	// The credentials, of which the first that is set counts. With none, the SDK looks for its own.
	sas       string
	key       *container.SharedKeyCredential
	anonymous bool
	token     string
}

func (s settings) hasCredentials() bool {
	return s.sas != "" || s.key != nil || s.anonymous || s.token != ""
}

// settingsFor uses a catalog's settings only with its own credentials, or else it could have the user's sent to any host.
func settingsFor(bucket string, own, vended map[string]string) (settings, error) {
	s, err := parseSettings(bucket, own)
	if theirs, vendedErr := parseSettings(bucket, vended); err == nil && !s.hasCredentials() && (theirs.hasCredentials() || vendedErr != nil) {
		merged := maps.Clone(vended)
		maps.Copy(merged, own)
		s, err = parseSettings(bucket, merged)
	}
	if err != nil || s.endpoint != "" {
		return s, err
	}
	host := azureHost.FindStringSubmatch(s.host)
	if host == nil {
		return s, fmt.Errorf("%s %w: if it is meant, set %s%[1]s to its URL", s.host, errUnknownHost, propConnection)
	}
	s.endpoint = "https://" + host[1] + ".blob." + host[2]
	return s, nil
}

func parseSettings(bucket string, properties map[string]string) (s settings, err error) {
	parts := bucketPattern().FindStringSubmatch(bucket)
	if parts == nil {
		return s, fmt.Errorf("%q names no container: write abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/FOLDER", bucket)
	}
	host, account := parts[2], parts[3]
	forAccount := func(prefix string) string {
		return cmp.Or(properties[prefix+host], properties[prefix+strings.Replace(host, ".blob.", ".dfs.", 1)], properties[prefix+account])
	}
	given := store.Settings{Properties: properties}
	s = settings{container: parts[1], host: host, token: properties[propToken], anonymous: given.Flag(propAnonymous)}
	connection := parseConnection(forAccount(propConnection))
	s.sas = strings.TrimPrefix(cmp.Or(connection["SharedAccessSignature"], forAccount(propSAS)), "?")
	s.endpoint = strings.TrimRight(strings.Replace(connection["BlobEndpoint"], ".dfs.", ".blob.", 1), "/")
	endpoint := store.Settings{Properties: map[string]string{propConnection + host: s.endpoint}}
	endpoint.Endpoint(propConnection + host)

	name, key := properties[propAccountName], properties[propAccountKey]
	if (name == "") != (key == "") {
		return s, fmt.Errorf("%s and %s go together: set both or neither", propAccountName, propAccountKey)
	}
	if connection["AccountKey"] != "" {
		name, key = cmp.Or(connection["AccountName"], account), connection["AccountKey"]
	}
	if key != "" && (name == account || s.endpoint != "") { // another account's key is of no use
		if s.key, err = container.NewSharedKeyCredential(name, key); err != nil {
			return s, fmt.Errorf("the key of the account %s is not base64: check %s", name, propAccountKey)
		}
	}
	if _, err := url.ParseQuery(s.sas); err != nil {
		return s, fmt.Errorf("the SAS token of %s is malformed: give it as the portal shows it, sv=...&sig=", host)
	}
	return s, cmp.Or(given.Err, endpoint.Err)
}

// parseConnection takes a URL, perhaps with a SAS token, as Java does, or Azure's own NAME=VALUE;... form.
func parseConnection(text string) map[string]string {
	if !strings.Contains(strings.SplitN(text, "?", 2)[0], "=") {
		endpoint, sas, _ := strings.Cut(text, "?")
		return map[string]string{"BlobEndpoint": endpoint, "SharedAccessSignature": sas}
	}
	fields := map[string]string{}
	for field := range strings.SplitSeq(text, ";") {
		name, value, _ := strings.Cut(field, "=")
		fields[strings.TrimSpace(name)] = value
	}
	return fields
}
