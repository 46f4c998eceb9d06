// Package stores is the registry of the kinds of store that icefs can reach.
package stores

import (
	"slices"

	"icefs/internal/store"
	"icefs/internal/store/azurestore"
	"icefs/internal/store/gcsstore"
	"icefs/internal/store/hdfsstore"
	"icefs/internal/store/s3store"
)

var registry = []struct {
	// schemes are canonical: see store.Canonical.
	schemes []string
	// prefix begins the names of its retry properties.
	prefix     string
	properties []string
	newDriver  func(properties map[string]string) store.Driver
}{
	{[]string{"s3"}, "s3", s3store.PropertyNames, s3store.New},
	{[]string{"gs"}, "gcs", gcsstore.PropertyNames, gcsstore.New},
	{[]string{"abfs", "abfss", "wasb", "wasbs"}, "adls", azurestore.PropertyNames, azurestore.New},
	{[]string{"hdfs"}, "hdfs", hdfsstore.PropertyNames, hdfsstore.New},
}

// NewDialer returns a dialer for local paths and every scheme. It reads no
// configuration and makes no request until a store is used.
func NewDialer(properties map[string]string) *store.Dialer {
	var drivers []store.Registration
	for _, kind := range registry {
		drivers = append(drivers, store.Registration{Schemes: kind.schemes, Driver: kind.newDriver(properties)})
	}
	return &store.Dialer{Drivers: drivers}
}

// PropertyNames returns the properties that stores read.
func PropertyNames() (names []string) {
	for _, kind := range registry {
		names = slices.Concat(names, kind.properties, store.PatienceProperties(kind.prefix))
	}
	return names
}
