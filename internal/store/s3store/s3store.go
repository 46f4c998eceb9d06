// Package s3store reaches S3, and servers that speak its protocol.
package s3store

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"icefs/internal/base/awsconf"
	"icefs/internal/store"
	"icefs/internal/store/objstore"
)

// New returns the driver of s3:// locations.
func New(properties map[string]string) store.Driver {
	drivers := byBucket{}
	for bucket, own := range bucketProperties(properties) {
		drivers[bucket] = newDriver(own)
	}
	drivers[""] = newDriver(properties)
	return drivers
}

func newDriver(properties map[string]string) store.Driver {
	regions := new(sync.Map)
	return objstore.New(objstore.Service{
		Prefix: "s3", AlwaysCounted: true, Check: check,
		Connect: func(ctx context.Context, c objstore.Connection) (objstore.API, error) {
			return connect(ctx, c, regions)
		},
	}, properties)
}

func check(bucket string, properties map[string]string) error {
	if !bucketName().MatchString(bucket) {
		return fmt.Errorf("%q is not the name of a bucket: write s3://BUCKET/FOLDER", bucket)
	}
	_, err := parseSettings(overlay(nil, properties))
	return err
}

// An api is the SDK's client with one set of credentials.
type api struct {
	settings
	server   objstore.Server
	sdk      *s3.Client
	provider aws.CredentialsProvider
	region   string
	// regions has, by bucket, the region that the server has named in place of the configured one.
	regions *sync.Map
	// refusesVersions has the buckets that refuse to read by version id, which takes a permission of its own.
	refusesVersions sync.Map
}

func connect(ctx context.Context, c objstore.Connection, regions *sync.Map) (objstore.API, error) {
	properties := overlay(c.Vended, c.Own)
	s, err := parseSettings(properties)
	if err != nil {
		return nil, err
	}
	cfg, err := awsconf.Load(ctx, properties)
	if err != nil {
		return nil, err
	}
	if s.credentials.HasKeys() {
		cfg.Credentials = credentials.StaticCredentialsProvider{Value: s.credentials}
	}
	if s.anonymous {
		cfg.Credentials = nil // the SDK then signs nothing
	}
	cfg.Region = cmp.Or(cfg.Region, "us-east-1") // which names any bucket's own region
	var certificates *tls.Config
	if configured, ok := cfg.HTTPClient.(*awshttp.BuildableClient); ok { // it has AWS_CA_BUNDLE
		certificates = configured.GetTransport().TLSClientConfig
	}
	a := &api{settings: s, provider: cfg.Credentials, region: cfg.Region, regions: regions}
	a.sdk = s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.BaseEndpoint = cmp.Or(optional(s.endpoint), o.BaseEndpoint)
		a.server = objstore.Server{Service: "S3", Address: cmp.Or(aws.ToString(o.BaseEndpoint), "AWS S3"), Property: propEndpoint, CABundle: "AWS_CA_BUNDLE"}
		o.UsePathStyle = s.pathStyle
		o.HTTPClient = direct{c.Client(certificates).Transport}
		if s.requesterPays {
			o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("X-Amz-Request-Payer", "requester"))
		}
		// The SDK's retries end with the headers. Ours cover the body too.
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		// Many other servers know neither the newer checksums nor "100 Continue".
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1
	})
	return a, nil
}

// direct hands the SDK every answer as it came.
type direct struct{ http.RoundTripper }

func (d direct) Do(request *http.Request) (*http.Response, error) { return d.RoundTrip(request) }

// The IAM actions that a refusal names.
const (
	mayGet    = "s3:GetObject"
	mayList   = "s3:ListBucket"
	mayPut    = "s3:PutObject"
	mayDelete = "s3:DeleteObject"
)

// call makes a request once, or twice if the bucket turns out to be in another region.
func call[In, Out any](ctx context.Context, a *api, bucket, permission string, method func(context.Context, *In, ...func(*s3.Options)) (*Out, error), input func() *In) (*Out, error) {
	if err := a.checkCredentials(ctx); err != nil {
		return nil, err
	}
	region := a.region
	if learnt, found := a.regions.Load(bucket); found {
		region = learnt.(string)
	}
	inRegion := func(o *s3.Options) { o.Region = region }
	out, err := method(ctx, input(), inRegion)
	if _, header := answerOf(err); header.Get(regionHeader) != "" && header.Get(regionHeader) != region {
		region = header.Get(regionHeader)
		a.regions.Store(bucket, region)
		out, err = method(ctx, input(), inRegion)
	}
	if err != nil {
		return nil, a.explain(err, permission)
	}
	return out, nil
}

const regionHeader = "X-Amz-Bucket-Region"

// checkCredentials tells a lack of credentials from a failure of S3. The SDK keeps what it finds.
func (a *api) checkCredentials(ctx context.Context) error {
	if a.anonymous {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, objstore.RenewTimeout)
	defer cancel()
	if _, err := a.provider.Retrieve(ctx); err != nil {
		return &objstore.Failure{
			Kind: objstore.BadCredentials, Cause: fmt.Sprintf("found no AWS credentials (%v)", err),
			Remedy: fmt.Sprintf("log in, or set AWS_PROFILE, or %s and %s; for a public bucket, set %s=true", propAccessKey, propSecretKey, propAnonymous),
		}
	}
	return nil
}
