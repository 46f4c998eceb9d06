package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/thrift/lib/go/thrift"
	metastore "github.com/beltran/gohive/hive_metastore"

	"icefs/internal/base/retry"
)

type hiveConnection = *metastore.ThriftHiveMetastoreClient

// hiveClient connects anew for each question, so nothing goes stale between them.
type hiveClient struct {
	addresses []string
	// preferred is the index of the address that answered last.
	preferred atomic.Int64
	// lockless commits by the metastore's comparison alone.
	lockless bool
	// lockTimeout is how long one commit waits for the table's lock, in all.
	lockTimeout time.Duration
	// login is nil unless the metastore is behind Kerberos.
	login *hiveLogin
	// warehouse, if set, is the folder for new databases.
	warehouse string
}

func newHive(properties map[string]string) (client, string, error) {
	if properties["uri"] == "" {
		return nil, "", errors.New("a Hive catalog needs its address: add --conf uri=thrift://HOST:9083")
	}
	h := &hiveClient{lockless: strings.EqualFold(properties[lockProperty], "false"), login: newHiveLogin(properties), warehouse: properties["warehouse"]}
	timeoutMS, err := strconv.ParseUint(cmp.Or(properties[lockTimeoutProperty], defaultLockTimeoutMS), 10, 32)
	if err != nil {
		return nil, "", fmt.Errorf("the property %s is not a number of milliseconds, such as %s", lockTimeoutProperty, defaultLockTimeoutMS)
	}
	h.lockTimeout = time.Duration(timeoutMS) * time.Millisecond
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

// connect hands use a connection to one address, which closes when use returns or ctx ends.
func (h *hiveClient) connect(ctx context.Context, address string, use func(context.Context, hiveConnection) error) error {
	const maxAnswer = 16 << 20
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w: check uri, and that the metastore is running", err)
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	config := &thrift.TConfiguration{MaxMessageSize: maxAnswer, TBinaryStrictRead: new(true), TBinaryStrictWrite: new(true)}
	var transport thrift.TTransport = thrift.NewStreamTransport(io.LimitReader(conn, maxAnswer), conn)
	if h.login != nil {
		transport, err = thrift.NewTFramedTransportConf(transport, config), h.login.authenticate(conn, address)
	}
	if err == nil {
		protocol := thrift.NewTBinaryProtocolConf(transport, config)
		err = use(ctx, metastore.NewThriftHiveMetastoreClient(thrift.NewTStandardClient(protocol, protocol)))
	}
	switch {
	case err == nil, errors.Is(err, errLogin):
		return err
	case isHiveAnswer(err):
		return fmt.Errorf("%s answered %w: check its log, and what you may do with the table", address, err)
	}
	return fmt.Errorf("%s gave no answer (%v): check that it is a metastore without TLS, and that %s is true only if it is behind Kerberos", address, cmp.Or(ctx.Err(), err), saslProperty)
}

// isHiveAnswer tells an exception that the metastore sent from a failure to reach it.
func isHiveAnswer(err error) bool {
	exception, ok := errors.AsType[thrift.TException](err)
	if ok && exception.TExceptionType() == thrift.TExceptionTypeCompiled {
		return true
	}
	failure, ok := errors.AsType[thrift.TApplicationException](err)
	return ok && (failure.TypeId() == thrift.UNKNOWN_METHOD || failure.TypeId() == thrift.INTERNAL_ERROR)
}

func lacksMethod(err error) bool {
	failure, ok := errors.AsType[thrift.TApplicationException](err)
	return ok && failure.TypeId() == thrift.UNKNOWN_METHOD
}

// ask tries each address in turn, so question must be harmless to repeat. missing is the error for something that does not exist.
func (h *hiveClient) ask(ctx context.Context, missing error, question func(context.Context, hiveConnection) error) error {
	var failures []string
	first := int(h.preferred.Load())
	for tried := range h.addresses {
		at := (first + tried) % len(h.addresses)
		deadline, _ := ctx.Deadline()
		share, cancel := context.WithTimeout(ctx, time.Until(deadline)/time.Duration(len(h.addresses)-tried)) // a silent one must leave time for the rest
		err := h.connect(share, h.addresses[at], question)
		cancel()
		if _, notFound := errors.AsType[*metastore.NoSuchObjectException](err); notFound {
			return fmt.Errorf("%w: check the names of the database and the table", missing)
		}
		if err == nil {
			h.preferred.Store(int64(at))
			return nil
		}
		if errors.Is(err, errLogin) && tried == len(h.addresses)-1 {
			return err
		}
		failures = append(failures, err.Error())
	}
	return retry.Temporary(errors.New(strings.Join(failures, "; ")), 0)
}

func isIcebergInHive(table *metastore.Table) bool {
	return strings.EqualFold(table.Parameters["table_type"], "iceberg")
}

func (h *hiveClient) getTable(ctx context.Context, t *Table) (table *metastore.Table, err error) {
	err = h.ask(ctx, errNoTable, func(ctx context.Context, hive hiveConnection) error {
		request := metastore.NewGetTableRequest()
		request.DbName, request.TblName = t.identifier[0], t.identifier[1]
		result, err := hive.GetTableReq(ctx, request)
		if lacksMethod(err) { // older than Hive 2.3; Hive 4.0.1 has removed the old call
			table, err = hive.GetTable(ctx, request.DbName, request.TblName)
		} else if result != nil {
			table = result.Table
		}
		if err == nil && table == nil {
			err = &metastore.NoSuchObjectException{}
		}
		return err
	})
	if err == nil && !isIcebergInHive(table) {
		err = errNotIceberg
	}
	return table, err
}

func (h *hiveClient) load(ctx context.Context, t *Table) (entry, error) {
	table, err := h.getTable(ctx, t)
	if err != nil {
		return entry{}, err
	}
	return entryOf(table.Parameters), nil
}

func (h *hiveClient) namespaces(ctx context.Context, _ []string, _ string) (found page, err error) {
	err = h.ask(ctx, errNoNamespace, func(ctx context.Context, hive hiveConnection) (err error) {
		found.names, err = hive.GetAllDatabases(ctx)
		return err
	})
	return found, err
}

// tables must fetch tables to tell which are Iceberg's. It does so a page at a time, and a page's token is its first name.
func (h *hiveClient) tables(ctx context.Context, namespace []string, token string) (found page, err error) {
	const pageSize = 100
	var tables []*metastore.Table
	err = h.ask(ctx, errNoNamespace, func(ctx context.Context, hive hiveConnection) error {
		database := namespace[0]
		names, err := hive.GetAllTables(ctx, database)
		names = slices.DeleteFunc(names, func(name string) bool { return name < token })
		if len(names) == 0 { // which is also the answer for a database that does not exist
			_, missing := hive.GetDatabase(ctx, database)
			return cmp.Or(missing, err)
		}
		slices.Sort(names)
		if len(names) > pageSize {
			names, found.next = names[:pageSize], names[pageSize]
		}
		result, err := hive.GetTableObjectsByNameReq(ctx, &metastore.GetTablesRequest{DbName: database, TblNames: names})
		if lacksMethod(err) {
			tables, err = hive.GetTableObjectsByName(ctx, database, names)
		} else if result != nil {
			tables = result.Tables
		}
		return err
	})
	for _, table := range tables {
		if isIcebergInHive(table) {
			found.names = append(found.names, table.TableName)
		}
	}
	return found, err
}
