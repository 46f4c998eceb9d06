package catalogtest

import (
	"context"
	"net"
	"sync"
	"testing"

	"github.com/apache/thrift/lib/go/thrift"
	metastore "github.com/beltran/gohive/hive_metastore"
	"github.com/stretchr/testify/require"
)

// Hive starts a metastore that, like Hive 4.0.1, has get_table_req and no get_table.
func Hive(t testing.TB, location string) *Catalog {
	return startHive(t, location, "get_table", "get_table_objects_by_name")
}

// OldHive starts a metastore that has only the older calls.
func OldHive(t testing.TB, location string) *Catalog {
	return startHive(t, location, "get_table_req", "get_table_objects_by_name_req")
}

func startHive(t testing.TB, location string, lackedMethods ...string) *Catalog {
	c := newCatalog("hive", location)
	c.Properties = map[string]string{"uri": "thrift://" + Listen(t, func(conn net.Conn) {
		processor := metastore.NewThriftHiveMetastoreProcessor(hiveHandler{catalog: c, conn: conn})
		for _, method := range lackedMethods {
			delete(processor.ProcessorMap(), method)
		}
		protocol := thrift.NewTBinaryProtocolConf(thrift.NewStreamTransportRW(conn), nil)
		for {
			_, err := processor.Process(context.Background(), protocol, protocol)
			if err != nil && err.TExceptionType() != thrift.TExceptionTypeApplication {
				return
			}
		}
	})}
	return c
}

// Listen serves each connection to the address it returns, and closes it when serve returns.
// The test cannot end while a client keeps a connection that serve reads from.
func Listen(t testing.TB, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() {
				serve(conn)
				_ = conn.Close()
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return listener.Addr().String()
}

type hiveHandler struct {
	metastore.ThriftHiveMetastore
	catalog *Catalog
	conn    net.Conn
}

func (h hiveHandler) GetTable(_ context.Context, database, name string) (table *metastore.Table, _ error) {
	if database+"."+name != Name || h.catalog.State().Parameters == nil {
		return nil, &metastore.NoSuchObjectException{Message: "table not found"}
	}
	h.catalog.With(func(s *State) {
		s.Loads++
		table = s.hiveTable(name)
	})
	return table, nil
}

func (h hiveHandler) GetTableReq(ctx context.Context, request *metastore.GetTableRequest) (*metastore.GetTableResult_, error) {
	table, err := h.GetTable(ctx, request.DbName, request.TblName)
	return &metastore.GetTableResult_{Table: table}, err
}

func (s *State) hiveTable(name string) *metastore.Table {
	return &metastore.Table{DbName: "db", TableName: name, Sd: &metastore.StorageDescriptor{SerdeInfo: &metastore.SerDeInfo{}}, Parameters: s.parametersOf(name)}
}

func (hiveHandler) GetAllDatabases(context.Context) ([]string, error) { return []string{"db"}, nil }

func (hiveHandler) GetDatabase(_ context.Context, name string) (*metastore.Database, error) {
	if name == "db" {
		return &metastore.Database{Name: name}, nil
	}
	return nil, &metastore.NoSuchObjectException{Message: "database not found"} // db is never empty, so nobody asks for it
}

func (h hiveHandler) GetAllTables(_ context.Context, database string) (names []string, _ error) {
	if names = []string{}; database == "db" {
		h.catalog.With(func(s *State) { names = s.names() })
	}
	return names, nil
}

func (h hiveHandler) GetTableObjectsByName(_ context.Context, _ string, names []string) (tables []*metastore.Table, _ error) {
	for _, name := range names {
		h.catalog.With(func(s *State) { tables = append(tables, s.hiveTable(name)) })
	}
	return tables, nil
}

func (h hiveHandler) GetTableObjectsByNameReq(ctx context.Context, request *metastore.GetTablesRequest) (*metastore.GetTablesResult_, error) {
	tables, err := h.GetTableObjectsByName(ctx, request.DbName, request.TblNames)
	return &metastore.GetTablesResult_{Tables: tables}, err
}
