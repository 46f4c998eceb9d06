// Package testserver gives tests and benchmarks servers on loopback: an S3 in
// this process, real ones if they are installed, and a proxy that injects faults.
package testserver

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"
)

// The dummy credentials that every server here accepts.
const (
	AccessKey = "test"
	SecretKey = "test"
	Region    = "us-east-1"
)

// IsolateAWS keeps the AWS SDK from the developer's configuration and from
// metadata addresses. Call it from TestMain, and give each client a loopback endpoint.
func IsolateAWS() {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_CONFIG_FILE":             os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_EC2_METADATA_DISABLED":   "true",
		"AWS_ACCESS_KEY_ID":           AccessKey,
		"AWS_SECRET_ACCESS_KEY":       SecretKey,
		"AWS_REGION":                  Region,
	} {
		_ = os.Setenv(name, value) // fails only for a malformed name
	}
}

// An S3 is a server that speaks S3's protocol. Its methods take locations, s3://bucket/key.
type S3 struct {
	URL string
	// API is the SDK's own client, for what the methods do not cover.
	API *s3.Client
}

// S3At returns the server at a loopback URL.
func S3At(url string) *S3 {
	return &S3{url, s3.New(s3.Options{
		BaseEndpoint: &url, UsePathStyle: true, Region: Region, DisableS3ExpressSessionAuth: new(true),
		Credentials:                credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, ""),
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
	})}
}

// MemoryS3 returns the handler of an empty S3 in memory. It checks no signature, and ignores If-Match on GET.
func MemoryS3() http.Handler {
	// gofakes3 reads the clock once for an object's header and once for its listing, so this one stands still.
	clock := gofakes3.FixedTimeSource(time.Now())
	return gofakes3.New(s3mem.New(s3mem.WithTimeSource(clock)), gofakes3.WithTimeSource(clock), gofakes3.WithTimeSkewLimit(0)).Server()
}

// FakeS3 serves a MemoryS3 that has these buckets until the test ends.
func FakeS3(t testing.TB, buckets ...string) *S3 {
	t.Helper()
	server := httptest.NewServer(MemoryS3())
	t.Cleanup(server.Close)
	return S3At(server.URL).withBuckets(t, buckets)
}

func (s *S3) withBuckets(t testing.TB, buckets []string) *S3 {
	t.Helper()
	for _, bucket := range buckets {
		_, err := s.API.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &bucket})
		require.NoError(t, err)
	}
	return s
}

// S3Properties returns the properties that lead icefs to an S3 at url.
func S3Properties(url string) map[string]string {
	return map[string]string{
		"s3.endpoint": url, "s3.path-style-access": "true", "client.region": Region,
		"s3.access-key-id": AccessKey, "s3.secret-access-key": SecretKey,
	}
}

// ConfFlags spells properties as --conf flags.
func ConfFlags(properties map[string]string) (flags []string) {
	for name, value := range properties {
		flags = append(flags, "--conf", name+"="+value)
	}
	return flags
}

func split(location string) (bucket, key *string) {
	b, k, _ := strings.Cut(strings.TrimPrefix(location, "s3://"), "/")
	return &b, &k
}

// Put stores an object.
func (s *S3) Put(t testing.TB, location string, data []byte) {
	t.Helper()
	bucket, key := split(location)
	_, err := s.API.PutObject(t.Context(), &s3.PutObjectInput{Bucket: bucket, Key: key, Body: bytes.NewReader(data)})
	require.NoError(t, err)
}

// Get returns an object's content.
func (s *S3) Get(t testing.TB, location string) []byte {
	t.Helper()
	bucket, key := split(location)
	out, err := s.API.GetObject(t.Context(), &s3.GetObjectInput{Bucket: bucket, Key: key})
	require.NoError(t, err)
	defer func() { _ = out.Body.Close() }()
	data, err := io.ReadAll(out.Body)
	require.NoError(t, err)
	return data
}

// Delete removes an object.
func (s *S3) Delete(t testing.TB, location string) {
	t.Helper()
	bucket, key := split(location)
	_, err := s.API.DeleteObject(t.Context(), &s3.DeleteObjectInput{Bucket: bucket, Key: key})
	require.NoError(t, err)
}

// Keys returns every key that begins as a location does.
func (s *S3) Keys(t testing.TB, location string) (keys []string) {
	t.Helper()
	bucket, prefix := split(location)
	for pages := s3.NewListObjectsV2Paginator(s.API, &s3.ListObjectsV2Input{Bucket: bucket, Prefix: prefix}); pages.HasMorePages(); {
		page, err := pages.NextPage(t.Context())
		require.NoError(t, err)
		for _, object := range page.Contents {
			keys = append(keys, *object.Key)
		}
	}
	return keys
}

// Upload copies the files under dir to a location.
func (s *S3) Upload(t testing.TB, dir, location string) {
	t.Helper()
	require.NoError(t, s.CopyFolder(t.Context(), dir, location))
}

// CopyFolder is Upload for programs that are not tests.
func (s *S3) CopyFolder(ctx context.Context, dir, location string) error {
	bucket, prefix := split(location)
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		_, err = s.API.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: new(path.Join(*prefix, name)), Body: file})
		return err
	})
}
