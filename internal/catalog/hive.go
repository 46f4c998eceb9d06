package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go/catalog/hive"
	"github.com/apache/thrift/lib/go/thrift"
	metastore "github.com/beltran/gohive/hive_metastore"
)

// hiveCatalog connects anew for each question, so nothing goes stale between them.
type hiveCatalog struct {
	identifier []string
	addresses  []string
	// preferred is the index of the address to ask first.
	preferred int
}

func newHive(identifier []string, properties map[string]string) (backend, string, error) {
	if properties["uri"] == "" {
		return nil, "", errors.New("a Hive catalog needs its address: add --conf uri=thrift://HOST:9083")
	}
	h := &hiveCatalog{identifier: identifier}
	for uri := range strings.SplitSeq(properties["uri"], ",") {
		u, err := url.Parse(strings.TrimSpace(uri))
		if err != nil || u.Scheme != "thrift" || u.Hostname() == "" || u.User != nil {
			return nil, "", errors.New("the property uri is not a Hive metastore's address: write thrift://HOST:PORT, with commas between several")
		}
		port := cmp.Or(u.Port(), "9083")
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return nil, "", fmt.Errorf("the property uri has the port %s: ports end at 65535", port)
		}
		h.addresses = append(h.addresses, net.JoinHostPort(u.Hostname(), port))
	}
	return h, "the Hive metastore at " + strings.Join(h.addresses, ", "), nil
}

func (h *hiveCatalog) locate(ctx context.Context) (string, error) {
	var failures []string
	for left := len(h.addresses); left > 0; left-- {
		client := &metastoreClient{address: h.addresses[h.preferred]}
		deadline, _ := ctx.Deadline()
		share, cancel := context.WithTimeout(ctx, time.Until(deadline)/time.Duration(left)) // a silent one must leave time for the rest
		// Unlike LoadTable, this does not read the metadata file.
		isIceberg, err := hive.NewCatalogWithClient(client, nil).CheckTableExists(share, h.identifier)
		cancel()
		if _, missing := errors.AsType[*metastore.NoSuchObjectException](client.err); missing {
			return "", fmt.Errorf("%w: check the names of the database and the table", errNoTable)
		}
		if err = cmp.Or(client.err, err); err == nil {
			if !isIceberg {
				return "", errNotIceberg
			}
			return client.table.Parameters[hive.MetadataLocationKey], nil
		}
		if refusal, answered := errors.AsType[*metastore.MetaException](err); answered {
			failures = append(failures, fmt.Sprintf("%s answered %q: check its log, and that you may read the table", client.address, refusal.Message))
		} else if client.connected {
			failures = append(failures, fmt.Sprintf("%s gave no answer (%v): check that it is a metastore, and takes plain Thrift without Kerberos or TLS", client.address, err))
		} else {
			failures = append(failures, fmt.Sprintf("%v: check uri, and that the metastore is running", err))
		}
		h.preferred = (h.preferred + 1) % len(h.addresses)
	}
	return "", transient{errors.New(strings.Join(failures, "; "))}
}

// metastoreClient replaces iceberg-go's, which cannot be timed out or cancelled,
// and calls only get_table, which Hive 4.0.1 removed.
type metastoreClient struct {
	hive.HiveClient // nil: only GetTable is called
	address         string

	connected bool
	table     *metastore.Table
	err       error
}

func (c *metastoreClient) GetTable(ctx context.Context, database, name string) (*metastore.Table, error) {
	c.table, c.err = c.getTable(ctx, database, name)
	if c.err != nil && c.connected && ctx.Err() != nil {
		c.err = errors.New("timed out")
	}
	return c.table, c.err
}

func (c *metastoreClient) getTable(ctx context.Context, database, name string) (*metastore.Table, error) {
	const maxAnswer = 16 << 20
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	c.connected = true
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	config := &thrift.TConfiguration{MaxMessageSize: maxAnswer, TBinaryStrictRead: new(true), TBinaryStrictWrite: new(true)}
	protocol := thrift.NewTBinaryProtocolConf(thrift.NewStreamTransport(io.LimitReader(conn, maxAnswer), conn), config)
	client := metastore.NewThriftHiveMetastoreClient(thrift.NewTStandardClient(protocol, protocol))
	request := metastore.NewGetTableRequest()
	request.DbName, request.TblName = database, name
	result, err := client.GetTableReq(ctx, request)
	if failure, ok := errors.AsType[thrift.TApplicationException](err); ok && failure.TypeId() == thrift.UNKNOWN_METHOD {
		return client.GetTable(ctx, database, name) // older than Hive 2.3
	}
	if err != nil {
		return nil, err
	}
	return result.Table, nil
}
