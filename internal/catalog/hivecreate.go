package catalog

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	metastore "github.com/beltran/gohive/hive_metastore"
)

// stage puts the table in its database's folder, as Java does.
func (h *hiveClient) stage(ctx context.Context, t *Table, _ []byte) (staged Staged, err error) {
	staged.Location, err = t.UsualLocation(ctx)
	return staged, err
}

func (h *hiveClient) register(ctx context.Context, t *Table, change Change) (Created, error) {
	table := newHiveTable(t.identifier)
	var hash string
	if change.Next.MasterKeyID() != "" {
		hash = firstHash(change.Next)
		if hash == "" {
			change.Log.Warn("the table gets no metadata_hash, because it has a plaintext snapshot or icefs cannot be sure how Java hashes it: " +
				"nothing authenticates metadata.json until an engine's next commit")
		}
	}
	change.describe(table, hash)
	// An interrupt would leave the outcome unknown, so the call is allowed to finish.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 4*t.catalog.attemptTimeout)
	defer cancel()
	call, endCall := context.WithTimeout(ctx, 2*t.catalog.attemptTimeout)
	defer endCall()
	sent := false
	failure := h.send(call, func(ctx context.Context, hive hiveConnection) error {
		sent = true
		return hive.CreateTable(ctx, table)
	})
	if failure == nil || !sent {
		return Created{Location: change.Location}, failure
	}
	// A metastore can fail after it has made the table.
	switch found, err := t.load(ctx); {
	case err == nil && (found.location == change.Location || found.parameters["uuid"] == change.Next.UUID):
		return Created{Location: change.Location}, nil
	case err == nil, errors.Is(err, errNotIceberg):
		return Created{}, ErrExists
	case errors.Is(err, ErrNotFound) && isHiveAnswer(failure):
		return Created{}, fmt.Errorf("no table was made: %w", failure)
	}
	return Created{}, UnknownOutcome(failure)
}

// newHiveTable is what Java makes for a table that Hive's own engine is not to read.
func newHiveTable(identifier []string) *metastore.Table {
	table := metastore.NewTable()
	table.DbName = identifier[0]
	table.TableName = identifier[1]
	table.Owner = os.Getenv("USER")
	table.CreateTime = int32(time.Now().Unix())
	table.LastAccessTime = table.CreateTime
	table.Retention = math.MaxInt32
	table.TableType = "EXTERNAL_TABLE"
	table.Parameters = map[string]string{"EXTERNAL": "TRUE"} // or dropping the table would delete its files
	table.Sd = &metastore.StorageDescriptor{
		InputFormat:  "org.apache.hadoop.mapred.FileInputFormat",
		OutputFormat: "org.apache.hadoop.mapred.FileOutputFormat",
		SerdeInfo:    &metastore.SerDeInfo{SerializationLib: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"},
	}
	return table
}
