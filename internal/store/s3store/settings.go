package s3store

import (
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"icefs/internal/base/lazy"
	"icefs/internal/store"
)

// The properties have the names that Java's S3FileIO gives them.
const (
	propEndpoint      = "s3.endpoint"
	propPathStyle     = "s3.path-style-access"
	propAccessKey     = "s3.access-key-id"
	propSecretKey     = "s3.secret-access-key"
	propSessionToken  = "s3.session-token"
	propProvider      = "client.credentials-provider"
	propAnonymous     = "s3.anonymous"      // PyIceberg's
	propRequesterPays = "s3.requester-pays" // Java has none
	propRegion        = "client.region"
	propSSEType       = "s3.sse.type"
	propSSEKey        = "s3.sse.key"
	propSSEMD5        = "s3.sse.md5"
)

// PropertyNames are the properties that the driver reads, besides store.PatienceProperties.
var PropertyNames = []string{
	propEndpoint, propPathStyle, propAccessKey, propSecretKey, propSessionToken, propRegion,
	propProvider, propAnonymous, propRequesterPays, propSSEType, propSSEKey, propSSEMD5, s3aPrefix,
}

// bucketName is looser than AWS's rule, as old buckets and other servers are.
var bucketName = lazy.Regexp(`^[A-Za-z0-9][A-Za-z0-9._-]{0,254}$`)

type settings struct {
	endpoint                 string
	pathStyle                bool
	credentials              aws.Credentials // empty for the SDK's usual chain
	anonymous, requesterPays bool
	sse                      serverEncryption
}

// serverEncryption is S3's own encryption, as the fields of a request.
type serverEncryption struct {
	kind   types.ServerSideEncryption
	kmsKey *string
	// A customer's key goes with reads too.
	algorithm, key, keyMD5 *string
}

// overlay puts the user's properties over a catalog's, and both over S3A's. Credentials are taken from one of them, never mixed.
func overlay(vended, own map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, vended)
	maps.DeleteFunc(merged, func(name, _ string) bool { return strings.HasPrefix(name, s3aPrefix) })
	merged[propRegion] = cmp.Or(vended[propRegion], vended["s3.region"])
	if own[propAccessKey] != "" {
		delete(merged, propSessionToken)
		delete(merged, propAnonymous)
		delete(merged, propProvider)
	}
	maps.Copy(merged, own)
	fillFromS3A(merged)
	return merged
}

func parseSettings(props map[string]string) (s settings, err error) {
	given := store.Settings{Properties: props}
	s = settings{
		endpoint:      given.Endpoint(propEndpoint),
		pathStyle:     given.Flag(propPathStyle),
		anonymous:     given.Flag(propAnonymous) || strings.HasSuffix(props[propProvider], ".AnonymousCredentialsProvider"),
		requesterPays: given.Flag(propRequesterPays),
		credentials:   aws.Credentials{AccessKeyID: props[propAccessKey], SecretAccessKey: props[propSecretKey], SessionToken: props[propSessionToken]},
	}
	switch {
	case given.Err != nil:
		err = given.Err
	case s.anonymous && s.requesterPays:
		err = fmt.Errorf("%s needs credentials, which say who pays: turn off anonymous access", propRequesterPays)
	case (s.credentials.AccessKeyID == "") != (s.credentials.SecretAccessKey == ""):
		err = fmt.Errorf("%s and %s go together: set both or neither", propAccessKey, propSecretKey)
	case s.credentials.SessionToken != "" && s.credentials.AccessKeyID == "":
		err = fmt.Errorf("%s is set alone: set %s and %s too", propSessionToken, propAccessKey, propSecretKey)
	default:
		s.sse, err = parseServerEncryption(props)
	}
	return s, err
}

func parseServerEncryption(props map[string]string) (serverEncryption, error) {
	key := optional(props[propSSEKey])
	switch strings.ToLower(props[propSSEType]) {
	case "", "none":
		return serverEncryption{}, nil
	case "s3":
		return serverEncryption{kind: types.ServerSideEncryptionAes256}, nil
	case "kms":
		return serverEncryption{kind: types.ServerSideEncryptionAwsKms, kmsKey: key}, nil
	case "dsse-kms":
		return serverEncryption{kind: types.ServerSideEncryptionAwsKmsDsse, kmsKey: key}, nil
	case "custom":
		raw, err := base64.StdEncoding.DecodeString(props[propSSEKey])
		if err != nil || len(raw) != 32 {
			return serverEncryption{}, errors.New(propSSEType + " is custom: set " + propSSEKey + " to 32 bytes in base64")
		}
		return serverEncryption{algorithm: new("AES256"), key: key, keyMD5: cmp.Or(optional(props[propSSEMD5]), checksum(raw))}, nil
	}
	return serverEncryption{}, fmt.Errorf("%s is %q: give none, s3, kms, dsse-kms or custom", propSSEType, props[propSSEType])
}

// checksum is a Content-MD5, the one check of an upload that all but directory buckets know.
func checksum(data []byte) *string {
	sum := md5.Sum(data)
	return new(base64.StdEncoding.EncodeToString(sum[:]))
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
