package s3store

import (
	"cmp"
	"context"
	"maps"
	"strings"

	"icefs/internal/store"
)

// Hadoop's S3A has settings of its own, which a Spark catalog holds under these prefixes.
const (
	s3aPrefix       = "hadoop.fs.s3a."
	s3aBucketPrefix = s3aPrefix + "bucket."
)

// s3aEncryption has Iceberg's names for S3A's kinds of encryption.
var s3aEncryption = map[string]string{"AES256": "s3", "SSE-S3": "s3", "SSE-KMS": "kms", "DSSE-KMS": "dsse-kms", "SSE-C": "custom"}

// fromS3A returns S3A's settings under Iceberg's names, with the credentials apart.
func fromS3A(properties map[string]string) (settings, credentials map[string]string) {
	get := func(name string) string { return strings.TrimSpace(properties[s3aPrefix+name]) }
	endpoint := get("endpoint")
	if endpoint != "" && !strings.Contains(endpoint, "://") {
		scheme := "https://"
		if strings.EqualFold(get("connection.ssl.enabled"), "false") {
			scheme = "http://"
		}
		endpoint = scheme + endpoint
	}
	if endpoint == "https://s3.amazonaws.com" { // S3A's default, from which it too goes on to a bucket's region
		endpoint = ""
	}
	algorithm := cmp.Or(get("encryption.algorithm"), get("server-side-encryption-algorithm"))
	settings = map[string]string{
		propEndpoint:      endpoint,
		propPathStyle:     get("path.style.access"),
		propRegion:        get("endpoint.region"),
		propRequesterPays: get("requester.pays.enabled"),
		propSSEType:       cmp.Or(s3aEncryption[strings.ToUpper(algorithm)], algorithm),
		propSSEKey:        cmp.Or(get("encryption.key"), get("server-side-encryption.key")),
	}
	providers := get("aws.credentials.provider")
	takesKeys := providers == "" || strings.Contains(providers, "SimpleAWSCredentialsProvider") || strings.Contains(providers, "TemporaryAWSCredentialsProvider")
	switch {
	case takesKeys && get("access.key") != "":
		credentials = map[string]string{propAccessKey: get("access.key"), propSecretKey: get("secret.key"), propSessionToken: get("session.token")}
	case strings.HasSuffix(providers, ".AnonymousAWSCredentialsProvider") && !strings.Contains(providers, ","):
		credentials = map[string]string{propAnonymous: "true"}
	}
	return settings, credentials
}

// fillFromS3A adds what S3A's settings say and Iceberg's do not.
func fillFromS3A(properties map[string]string) {
	settings, credentials := fromS3A(properties)
	if properties[propAccessKey]+properties[propAnonymous]+properties[propProvider] == "" {
		maps.Copy(settings, credentials)
	}
	if properties[propSSEType] != "" {
		delete(settings, propSSEKey)
	}
	for name, value := range settings {
		properties[name] = cmp.Or(properties[name], value)
	}
}

// s3aSettings are the names that fromS3A reads. They tell where a bucket's name ends, since that may hold dots.
var s3aSettings = []string{
	"endpoint", "endpoint.region", "connection.ssl.enabled", "path.style.access", "requester.pays.enabled",
	"access.key", "secret.key", "session.token", "aws.credentials.provider",
	"encryption.algorithm", "encryption.key", "server-side-encryption-algorithm", "server-side-encryption.key",
}

// bucketProperties returns all properties for each bucket that has S3A settings of its own, with those in place of the general ones.
func bucketProperties(properties map[string]string) map[string]map[string]string {
	buckets := map[string]map[string]string{}
	for name, value := range properties {
		rest, isBuckets := strings.CutPrefix(name, s3aBucketPrefix)
		for _, setting := range s3aSettings {
			bucket, found := strings.CutSuffix(rest, "."+setting)
			if !isBuckets || !found {
				continue
			}
			if buckets[bucket] == nil {
				buckets[bucket] = maps.Clone(properties)
			}
			buckets[bucket][s3aPrefix+setting] = value
		}
	}
	return buckets
}

// byBucket has a driver for each bucket with settings of its own, and one under "" for all others.
type byBucket map[string]store.Driver

func (b byBucket) Open(ctx context.Context, location string) (store.Store, error) {
	_, rest, _ := strings.Cut(location, "://")
	bucket, _, _ := strings.Cut(rest, "/")
	if driver, found := b[bucket]; found {
		return driver.Open(ctx, location)
	}
	return b[""].Open(ctx, location)
}

func (b byBucket) ForTable(vended store.Vended) store.Driver {
	drivers := byBucket{}
	for bucket, driver := range b {
		drivers[bucket] = driver.ForTable(vended)
	}
	return drivers
}

func (b byBucket) Counts() map[string]int64 {
	sums := map[string]int64{}
	for _, driver := range b {
		for name, count := range driver.Counts() {
			sums[name] += count
		}
	}
	return sums
}

func (b byBucket) ForgetListings() {
	for _, driver := range b {
		driver.ForgetListings()
	}
}
