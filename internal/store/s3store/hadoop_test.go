package s3store

import (
	"maps"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"icefs/internal/testkit/storetest"
	"icefs/internal/testkit/testserver"
)

func TestS3ASettingsFillInForIcebergs(t *testing.T) {
	type properties = map[string]string
	s3a := properties{
		s3aPrefix + "endpoint": "localhost:9000", s3aPrefix + "path.style.access": "true",
		s3aPrefix + "access.key": "hadoop", s3aPrefix + "secret.key": "secret", s3aPrefix + "session.token": "token",
	}
	hadoops := aws.Credentials{AccessKeyID: "hadoop", SecretAccessKey: "secret", SessionToken: "token"}
	others := properties{propEndpoint: "http://127.0.0.1", propAccessKey: "other", propSecretKey: "its secret"}
	theirs := settings{endpoint: "http://127.0.0.1", pathStyle: true, credentials: aws.Credentials{AccessKeyID: "other", SecretAccessKey: "its secret"}}
	for name, c := range map[string]struct {
		own, vended properties
		want        settings
	}{
		"alone":       {want: settings{endpoint: "https://localhost:9000", pathStyle: true, credentials: hadoops}},
		"without TLS": {own: properties{s3aPrefix + "connection.ssl.enabled": "false"}, want: settings{endpoint: "http://localhost:9000", pathStyle: true, credentials: hadoops}},
		"Iceberg's":   {own: others, want: theirs},
		"vended":      {vended: others, want: theirs},
		"anonymous": {
			own:  properties{s3aPrefix + "aws.credentials.provider": "org.apache.hadoop.fs.s3a.AnonymousAWSCredentialsProvider"},
			want: settings{endpoint: "https://localhost:9000", pathStyle: true, anonymous: true},
		},
	} {
		own := maps.Clone(s3a)
		maps.Copy(own, c.own)
		got, err := parseSettings(overlay(c.vended, own))
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
}

func TestABucketWithS3ASettingsOfItsOwn(t *testing.T) {
	general, special := testserver.FakeS3(t, "lake"), testserver.FakeS3(t, "old.lake")
	driver := New(map[string]string{
		s3aPrefix + "endpoint": strings.TrimPrefix(general.URL, "http://"), s3aPrefix + "connection.ssl.enabled": "false",
		s3aPrefix + "path.style.access": "true", s3aPrefix + "endpoint.region": testserver.Region,
		s3aPrefix + "access.key": testserver.AccessKey, s3aPrefix + "secret.key": testserver.SecretKey,
		s3aBucketPrefix + "old.lake.endpoint": special.URL,
	})
	for _, location := range []string{"s3://lake/t", "s3://old.lake/t"} { // each server has only its own bucket
		s, err := driver.Open(t.Context(), location)
		require.NoError(t, err)
		folder := storetest.Folder{Store: s, T: t}
		folder.AssertHolds("f", folder.Put("f", 10))
	}
	assert.EqualValues(t, 2, driver.Counts()["s3_put"])
}
