package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go/encryption"

	"icefs/cmd/icefs/internal/conf"
	"icefs/internal/catalog"
	"icefs/internal/store"
	"icefs/internal/store/stores"
	"icefs/internal/table"
	"icefs/kms"
)

// loadProperties reads --conf-file and --conf, once: a file can be a pipe.
func (f *tableFlags) loadProperties() (map[string]string, error) {
	if f.properties != nil {
		return f.properties, nil
	}
	properties, warnings, err := conf.Load(f.confFiles, f.confPairs, slices.Concat(kms.PropertyNames(), stores.PropertyNames(), catalog.PropertyNames))
	if err != nil {
		return nil, usageError{err}
	}
	for _, warning := range warnings {
		f.logger().Warn(warning)
	}
	f.properties = properties
	return properties, nil
}

// options checks the flags, and prepares the clients that they name. It makes no request.
func (f *tableFlags) options(ctx context.Context, name string) (options table.Options, err error) {
	options = table.Options{Name: name, History: f.history, Snapshot: f.snapshot, Log: f.logger()}
	for _, text := range f.mappings {
		mapping, err := store.ParseMapping(text)
		if err != nil {
			return options, usageError{err}
		}
		options.Mappings = append(options.Mappings, mapping)
	}
	properties, err := f.loadProperties()
	if err != nil {
		return options, err
	}
	f.dialer = stores.NewDialer(properties)
	if f.catalog != "" {
		if f.catalogTable, err = catalog.Open(ctx, f.catalog, name, properties); err != nil {
			return options, usageError{err}
		}
		options.Catalog, options.Check = f.catalogTable.MetadataLocation, f.catalogTable.Check
		options.OpenMismatched, f.dialer = f.examines, f.dialer.ForTable(f.catalogTable.Vended)
	}
	options.Dialer = f.dialer
	options.KMS, err = f.keySource(ctx, properties)
	return options, err
}

// keySource returns nil if the user named none. A key file outranks a KMS, so
// that a catalog's whole configuration can be used with a copy of its key.
func (f *tableFlags) keySource(ctx context.Context, properties map[string]string) (client encryption.KeyManagementClient, err error) {
	if f.keyFile == "" {
		client, err = kms.Open(ctx, properties)
	} else if client, err = kms.OpenKeyFile(f.keyFile); err != nil {
		err = fmt.Errorf("--key-file: %w", err)
	}
	if err != nil {
		return nil, keySourceError{err}
	}
	return client, nil
}
