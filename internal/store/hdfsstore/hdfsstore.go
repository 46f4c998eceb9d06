// Package hdfsstore reads and writes HDFS, with the settings in HADOOP_CONF_DIR.
package hdfsstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"
	"golang.org/x/sync/semaphore"

	"icefs/internal/base/kerberos"
	"icefs/internal/store"
)

// PropertyNames are the properties that New reads.
var PropertyNames = append([]string{
	hadoopPrefix + "fs.defaultFS", hadoopPrefix + "fs.permissions.umask-mode", hadoopPrefix + "dfs.",
	hadoopPrefix + "hadoop.security.authentication", hadoopPrefix + "hadoop.rpc.protection",
}, kerberos.PropertyNames...)

// hadoopPrefix begins the properties that outrank Hadoop's files, as in a Spark catalog.
const hadoopPrefix = "hadoop."

type driver struct {
	properties map[string]string
	login      *kerberos.Login
	// dial is replaced by tests.
	dial func(ctx context.Context, network, address string) (net.Conn, error)

	mu       sync.Mutex
	clusters map[string]*cluster

	gets, heads, lists, puts, deletes, retries, bytesRead, bytesWritten atomic.Int64
}

// New returns a driver. It reads no configuration and makes no request until it is used.
func New(properties map[string]string) store.Driver {
	return &driver{properties: properties, login: kerberos.NewLogin(properties), dial: new(net.Dialer).DialContext, clusters: map[string]*cluster{}}
}

// ForTable returns d, since catalogs vend no credentials for HDFS.
func (d *driver) ForTable(store.Vended) store.Driver { return d }

func (d *driver) ForgetListings() {}

func (d *driver) Counts() map[string]int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.clusters) == 0 {
		return nil
	}
	return map[string]int64{
		"hdfs_get": d.gets.Load(), "hdfs_head": d.heads.Load(), "hdfs_list": d.lists.Load(), "hdfs_put": d.puts.Load(), "hdfs_delete": d.deletes.Load(),
		"hdfs_retries": d.retries.Load(), "hdfs_bytes_read": d.bytesRead.Load(), "hdfs_bytes_written": d.bytesWritten.Load(),
	}
}

// Open takes hdfs://NAMENODE[:PORT]/PATH, hdfs://NAMESERVICE/PATH, or hdfs:///PATH for fs.defaultFS.
func (d *driver) Open(_ context.Context, location string) (_ store.Store, err error) {
	authority, dir := "", strings.TrimPrefix(location, "hdfs:/")
	if rest, hasAuthority := strings.CutPrefix(dir, "/"); hasAuthority {
		authority, dir, _ = strings.Cut(rest, "/")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.clusters[authority]
	if c == nil {
		if c, err = d.newCluster(authority); err != nil {
			return nil, fmt.Errorf("%s: %w", location, err)
		}
		d.clusters[authority] = c
	}
	return &folder{c, location, "/" + dir}, nil
}

func (d *driver) newCluster(authority string) (*cluster, error) {
	patience, err := store.ParsePatience("hdfs", d.properties)
	if err != nil {
		return nil, err
	}
	conf, err := hadoopconf.LoadFromEnvironment()
	if err != nil {
		return nil, fmt.Errorf("Hadoop's settings cannot be read (%v): repair them, or point HADOOP_CONF_DIR at others", err) //nolint:staticcheck,errorlint // a name; and no status
	}
	if conf == nil {
		conf = hadoopconf.HadoopConf{}
	}
	for name, value := range d.properties {
		if name, found := strings.CutPrefix(name, hadoopPrefix); found {
			conf[name] = value
		}
	}
	for name, value := range conf {
		conf[name] = strings.TrimSpace(value) // as Hadoop does
	}
	c := &cluster{driver: d, patience: patience, options: hdfs.ClientOptionsFromConf(conf), umask: 0o022, busy: semaphore.NewWeighted(maxBusyLinks)}
	if umask, err := strconv.ParseUint(conf["fs.permissions.umask-mode"], 8, 9); err == nil {
		c.umask = fs.FileMode(umask)
	}
	if nodes := conf.NamenodesForNameservice(authority); len(nodes) > 0 {
		c.options.Addresses = nodes
	} else if authority != "" {
		c.options.Addresses = []string{authority}
	} else if !strings.HasPrefix(conf["fs.defaultFS"], "hdfs://") {
		return nil, errors.New("it names no namenode, and neither does fs.defaultFS: write hdfs://HOST:PORT/PATH, or set HADOOP_CONF_DIR")
	}
	for i, address := range c.options.Addresses {
		if _, _, err := net.SplitHostPort(address); err != nil {
			c.options.Addresses[i] = address + ":8020"
		}
	}
	c.options.DatanodeRecovery = true
	c.options.User = cmp.Or(os.Getenv("HADOOP_USER_NAME"), systemUser())
	return c, nil
}

func systemUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return "nobody"
}
