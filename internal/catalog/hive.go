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

func (h *hiveCatalog) locate(ctx context.Context) (entry, error) {
	var failures []string
	for left := len(h.addresses); left > 0; left-- {
		deadline, _ := ctx.Deadline()
		share, cancel := context.WithTimeout(ctx, time.Until(deadline)/time.Duration(left)) // a silent one must leave time for the rest
		table, err := h.ask(share, h.addresses[h.preferred])
		cancel()
		switch {
		case errors.Is(err, errNoTable):
			return entry{}, err
		case err == nil && !strings.EqualFold(table.Parameters["table_type"], "iceberg"):
			return entry{}, errNotIceberg
		case err == nil:
			return entryOf(table.Parameters), nil
		}
		failures = append(failures, err.Error())
		h.preferred = (h.preferred + 1) % len(h.addresses)
	}
	return entry{}, transient{error: errors.New(strings.Join(failures, "; "))}
}

func (h *hiveCatalog) ask(ctx context.Context, address string) (*metastore.Table, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: check uri, and that the metastore is running", err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	table, err := getTable(ctx, conn, h.identifier[0], h.identifier[1])
	if _, missing := errors.AsType[*metastore.NoSuchObjectException](err); missing || err == nil && table == nil {
		return nil, fmt.Errorf("%w: check the names of the database and the table", errNoTable)
	}
	if refusal, answered := errors.AsType[*metastore.MetaException](err); answered {
		return nil, fmt.Errorf("%s answered %q: check its log, and that you may read the table", address, refusal.Message)
	}
	if err != nil {
		return nil, fmt.Errorf("%s gave no answer (%v): check that it is a metastore, and takes plain Thrift without Kerberos or TLS", address, cmp.Or(ctx.Err(), err))
	}
	return table, nil
}

func getTable(ctx context.Context, conn net.Conn, database, name string) (*metastore.Table, error) {
	const maxAnswer = 16 << 20
	config := &thrift.TConfiguration{MaxMessageSize: maxAnswer, TBinaryStrictRead: new(true), TBinaryStrictWrite: new(true)}
	protocol := thrift.NewTBinaryProtocolConf(thrift.NewStreamTransport(io.LimitReader(conn, maxAnswer), conn), config)
	client := metastore.NewThriftHiveMetastoreClient(thrift.NewTStandardClient(protocol, protocol))
	request := metastore.NewGetTableRequest()
	request.DbName, request.TblName = database, name
	result, err := client.GetTableReq(ctx, request)
	if failure, ok := errors.AsType[thrift.TApplicationException](err); ok && failure.TypeId() == thrift.UNKNOWN_METHOD {
		return client.GetTable(ctx, database, name) // older than Hive 2.3; Hive 4.0.1 has removed this call
	}
	if err != nil {
		return nil, err
	}
	return result.Table, nil
}
