// Package kerberos logs in from a keytab or from the ticket cache, for Hive and HDFS.
package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"icefs/internal/base/task"
)

const (
	propKeytab    = "kerberos.keytab"
	propPrincipal = "kerberos.principal"
	// Remedy ends an error that came from Kerberos.
	Remedy = "run kinit, or set " + propKeytab + " and " + propPrincipal
)

// PropertyNames are the properties that NewLogin reads.
var PropertyNames = []string{propKeytab, propPrincipal}

// A Login is safe for concurrent use. It reads its file again when that changes, so a kinit reaches a running mount.
type Login struct {
	keytab, principal string

	mu       sync.Mutex
	client   *client.Client
	modified time.Time
	// expires is zero for a keytab, whose tickets renew themselves.
	expires time.Time
}

// NewLogin reads no file and makes no request.
func NewLogin(properties map[string]string) *Login {
	return &Login{keytab: properties[propKeytab], principal: properties[propPrincipal]}
}

// Client returns a client with a valid ticket.
func (l *Login) Client() (*client.Client, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.refresh(); err != nil {
		return nil, fmt.Errorf("no Kerberos login: %v", err) //nolint:errorlint // a missing ticket is not a missing table
	}
	return l.client, nil
}

func (l *Login) refresh() error {
	if (l.keytab == "") != (l.principal == "") {
		return fmt.Errorf("set both %s and %s, or neither", propKeytab, propPrincipal)
	}
	path, load := l.keytab, l.fromKeytab
	if path == "" {
		path, load = strings.TrimPrefix(cmp.Or(os.Getenv("KRB5CCNAME"), fmt.Sprint("/tmp/krb5cc_", os.Getuid())), "FILE:"), l.fromCache
		if kind, _, isOther := strings.Cut(path, ":"); isOther && !strings.Contains(kind, "/") {
			return fmt.Errorf("KRB5CCNAME names a %s cache, and icefs reads only files: set it to FILE:PATH, and run kinit", kind)
		}
	}
	info, err := os.Stat(path)
	if err == nil && (l.client == nil || !info.ModTime().Equal(l.modified)) {
		var settings *config.Config
		if settings, err = readSettings(); err != nil {
			return err
		}
		if err = load(path, settings); err == nil {
			l.modified = info.ModTime()
		}
	}
	if err == nil && !l.expires.IsZero() && time.Now().After(l.expires) {
		err = fmt.Errorf("the ticket expired at %s", l.expires.Local().Format(time.DateTime))
	}
	if err != nil {
		return fmt.Errorf("%s: %w: %s", path, err, Remedy)
	}
	return nil
}

// canonicalizeSetting is one that the library never acts on, and whose value "fallback" it refuses. RHEL and Fedora ship that.
var canonicalizeSetting = regexp.MustCompile(`(?im)^[ \t]*dns_canonicalize_hostname[ \t]*=.*$`)

func readSettings() (*config.Config, error) {
	path := cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf")
	var settings *config.Config
	text, err := os.ReadFile(path)
	if err == nil {
		settings, err = config.NewFromString(canonicalizeSetting.ReplaceAllString(string(text), ""))
	}
	if _, isHarmless := errors.AsType[config.UnsupportedDirective](err); err != nil && !isHarmless {
		return nil, fmt.Errorf("%s: %w: point KRB5_CONFIG at your realm's krb5.conf", path, err)
	}
	return settings, nil
}

// parse drops the library's error, which can quote keys. The library also panics on a damaged file.
func parse(path, kind string, unmarshal func([]byte) error) error {
	data, err := os.ReadFile(path)
	if err == nil && task.Guard(func() error { return unmarshal(data) }) != nil {
		err = errors.New("it is not a sound " + kind)
	}
	return err
}

func (l *Login) fromKeytab(path string, settings *config.Config) error {
	keys := keytab.New()
	if err := parse(path, "keytab", keys.Unmarshal); err != nil {
		return err
	}
	name, realm, _ := strings.Cut(l.principal, "@")
	// Active Directory does not answer the negotiation of FAST.
	fresh := client.NewWithKeytab(name, cmp.Or(realm, settings.LibDefaults.DefaultRealm), keys, settings, client.DisablePAFXFAST(true))
	if err := fresh.Login(); err != nil {
		return err
	}
	l.client = fresh
	return nil
}

func (l *Login) fromCache(path string, settings *config.Config) error {
	cache := new(credentials.CCache)
	if err := parse(path, "ticket cache", cache.Unmarshal); err != nil {
		return err
	}
	fresh, err := client.NewFromCCache(cache, settings)
	if err != nil {
		return err
	}
	l.client = fresh
	for _, ticket := range cache.GetEntries() {
		if ticket.Server.PrincipalName.PrincipalNameString() == "krbtgt/"+cache.GetClientRealm() {
			l.expires = ticket.EndTime
		}
	}
	return nil
}
