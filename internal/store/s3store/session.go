package s3store

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"icefs/internal/base/awsconf"
)

const (
	// renewAhead is how long before their expiry vended credentials are renewed.
	renewAhead = 5 * time.Minute
	// renewPause keeps a failing catalog from being asked at every request.
	renewPause = 5 * time.Second
	// renewTimeout bounds the wait for a catalog, or for the SDK's credential chain.
	renewTimeout = 30 * time.Second
)

// A session is the SDK's client with one set of credentials. Renewing makes a
// new one, which also reads the user's credentials file again.
type session struct {
	settings
	api      *s3.Client
	provider aws.CredentialsProvider
	region   string

	expires time.Time
	renewAt atomic.Int64 // in Unix nanoseconds; 0 for never
	refused atomic.Bool
}

func (s *session) usable() bool {
	return s != nil && !s.refused.Load() && (s.expires.IsZero() || time.Now().Before(s.expires))
}

func (s *session) due() bool {
	if s == nil || s.refused.Load() {
		return true
	}
	at := s.renewAt.Load()
	return at != 0 && time.Now().UnixNano() >= at
}

// connect returns the present session. One caller renews it, and the others wait only if they must.
func (c *Client) connect(ctx context.Context) (*session, error) {
	old := c.session.Load()
	switch {
	case !old.due():
		return old, nil
	case !old.usable():
		if err := c.renewing.Acquire(ctx, 1); err != nil {
			return nil, err
		}
	case !c.renewing.TryAcquire(1):
		return old, nil
	}
	defer c.renewing.Release(1)
	old = c.session.Load()
	if !old.due() {
		return old, nil
	}
	s, err := c.newSession(ctx)
	if err != nil && old.usable() {
		old.renewAt.Store(time.Now().Add(renewPause).UnixNano())
		return old, nil
	}
	if err == nil {
		c.session.Store(s)
	}
	return s, err
}

func (c *Client) newSession(ctx context.Context) (s *session, err error) {
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	s = &session{}
	var vended map[string]string
	if c.vended != nil {
		if vended, s.expires, err = c.vended(ctx); err != nil {
			return nil, fmt.Errorf("the catalog gave no credentials for S3: %w", err)
		}
		if len(vended) == 0 { // many tables need not each search for the user's credentials
			return c.parent.connect(ctx)
		}
	}
	if left := time.Until(s.expires); !s.expires.IsZero() {
		wait := left - min(left/2, renewAhead)
		if left <= 0 { // one of the clocks is wrong, and the server will say which
			wait = renewPause
		}
		s.renewAt.Store(time.Now().Add(wait).UnixNano())
	}
	props := overlay(vended, c.properties)
	if s.settings, err = parseSettings(props); err != nil {
		return nil, err
	}
	cfg, err := awsconf.Load(ctx, props)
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
	s.provider, s.region = cfg.Credentials, cfg.Region
	c.http.CompareAndSwap(nil, newWatchfulClient(cfg, s.settings))
	s.api = s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.BaseEndpoint = cmp.Or(optional(s.endpoint), o.BaseEndpoint)
		s.endpoint = aws.ToString(o.BaseEndpoint)
		o.UsePathStyle = s.pathStyle
		o.HTTPClient = c.http.Load()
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
	return s, nil
}

// checkCredentials tells a lack of credentials from a failure of S3. The SDK keeps what it finds.
func (s *session) checkCredentials(ctx context.Context) error {
	if s.anonymous {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	if _, err := s.provider.Retrieve(ctx); err != nil {
		s.refused.Store(true)
		return &failure{kind: badCredentials, text: fmt.Sprintf(
			"found no AWS credentials (%v): log in, or set AWS_PROFILE, or %s and %s; for a public bucket, set %s=true", err, propAccessKey, propSecretKey, propAnonymous)}
	}
	return nil
}
