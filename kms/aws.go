package kms

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	awskms "github.com/aws/aws-sdk-go-v2/service/kms"
	"github.com/aws/aws-sdk-go-v2/service/kms/types"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"icefs/internal/base/awsconf"
	"icefs/internal/base/retry"
)

const (
	awsEndpointProperty  = "kms.endpoint"
	awsAlgorithmProperty = "kms.encryption-algorithm-spec"
	awsRegionProperty    = "client.region"

	checkAWSAccess = "check the AWS credentials (AWS_PROFILE or AWS_ACCESS_KEY_ID), and that they have kms:Decrypt on the key, or kms:Encrypt to write"
)

type awsProvider struct {
	properties map[string]string
	region     string
	algorithm  types.EncryptionAlgorithmSpec
	// client is nil once its credentials have failed.
	client atomic.Pointer[awskms.Client]
}

func openAWS(ctx context.Context, properties map[string]string) (provider, error) {
	usual := types.EncryptionAlgorithmSpecSymmetricDefault
	algorithm, err := chooseAlgorithm(properties, awsAlgorithmProperty, usual, usual.Values())
	if err != nil {
		return nil, err
	}
	if endpoint := properties[awsEndpointProperty]; endpoint != "" {
		if _, err := parseEndpoint(awsEndpointProperty, endpoint); err != nil {
			return nil, err
		}
	}
	p := &awsProvider{properties: maps.Clone(properties), algorithm: algorithm}
	client, err := p.connect(ctx)
	if err != nil {
		return nil, err
	}
	p.region = client.Options().Region
	return p, nil
}

// connect makes a new client when the old one's credentials have failed. The
// SDK reads ~/.aws/credentials only once, and a mount outlives what is in there.
func (p *awsProvider) connect(ctx context.Context) (*awskms.Client, error) {
	if client := p.client.Load(); client != nil {
		return client, nil
	}
	cfg, err := awsconf.Load(ctx, p.properties)
	if err != nil {
		return nil, err
	}
	client := awskms.NewFromConfig(cfg, func(o *awskms.Options) {
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		if endpoint := p.properties[awsEndpointProperty]; endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
	})
	p.client.Store(client)
	return client, nil
}

// commercialRegion matches the regions whose KMS is under amazonaws.com and takes the same credentials.
var commercialRegion = regexp.MustCompile(`^(us|eu|ap|sa|ca|me|af|il|mx)-[a-z]{4,9}-[0-9]{1,2}$`)

// connectFor returns a client, and the option that sends a call to the region in
// the key's ARN, since no other region knows the key. An ARN never leads out of
// the configured partition.
func (p *awsProvider) connectFor(ctx context.Context, keyID string) (*awskms.Client, func(*awskms.Options), error) {
	region := p.region
	if key, err := arn.Parse(keyID); err == nil && commercialRegion.MatchString(key.Region) && (region == "" || commercialRegion.MatchString(region)) {
		region = key.Region
	}
	switch {
	case keyID == "": // Decrypt would take any key
		return nil, nil, noSuchKey("the id is empty", "name a key by its id, ARN or alias")
	case region == "":
		return nil, nil, mendable("no region is set", "set "+awsRegionProperty+" or AWS_REGION")
	}
	client, err := p.connect(ctx)
	return client, func(o *awskms.Options) { o.Region = region }, err
}

func (p *awsProvider) wrap(ctx context.Context, keyID string, key []byte) ([]byte, error) {
	client, inRegion, err := p.connectFor(ctx, keyID)
	if err != nil {
		return nil, err
	}
	answer, err := client.Encrypt(ctx, &awskms.EncryptInput{KeyId: &keyID, EncryptionAlgorithm: p.algorithm, Plaintext: key}, inRegion)
	if err != nil {
		return nil, err
	}
	return answer.CiphertextBlob, nil
}

func (p *awsProvider) unwrap(ctx context.Context, keyID string, wrapped []byte) ([]byte, error) {
	client, inRegion, err := p.connectFor(ctx, keyID)
	if err != nil {
		return nil, err
	}
	answer, err := client.Decrypt(ctx, &awskms.DecryptInput{KeyId: &keyID, EncryptionAlgorithm: p.algorithm, CiphertextBlob: wrapped}, inRegion)
	if err != nil {
		return nil, err
	}
	return answer.Plaintext, nil
}

func (p *awsProvider) diagnose(err error) *failure {
	failed := awsFailure(err)
	if failed.remedy == checkAWSAccess {
		p.client.Store(nil)
	}
	return failed
}

func awsFailure(err error) *failure {
	if call, ok := errors.AsType[*smithy.OperationError](err); ok {
		err = call.Err
	}
	if _, ok := errors.AsType[*smithy.OperationError](err); ok { // of STS, SSO or the instance's metadata
		failed := unanswered(err, checkAWSAccess)
		failed.remedy = checkAWSAccess
		return failed
	}
	if unread, ok := errors.AsType[*smithy.DeserializationError](err); ok {
		return outage("the answer cannot be read: " + unread.Err.Error())
	}
	answer, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return unanswered(err, checkAWSAccess)
	}
	cause := answer.ErrorCode() + ": " + answer.ErrorMessage()
	_, throttled := awsretry.DefaultThrottleErrorCodes[answer.ErrorCode()]
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && (throttled || retry.TemporaryStatus(response.HTTPStatusCode())) {
		return busy(cause, response.HTTPStatusCode(), response.Response.Header)
	}
	switch answer.ErrorCode() {
	case "InvalidCiphertextException", "IncorrectKeyException":
		return doesNotFit(cause, checkWriter)
	case "NotFoundException":
		return noSuchKey(cause, "check the account and "+awsRegionProperty)
	case "DisabledException", "KMSInvalidStateException":
		return mendable(cause, "check that the key is enabled, and not pending deletion")
	case "InvalidKeyUsageException":
		return mendable(cause, "check that "+awsAlgorithmProperty+" suits the key")
	}
	failed := mendable(cause, checkAWSAccess)
	failed.passing = answer.ErrorCode() == "ExpiredTokenException" // the file may hold new ones already
	return failed
}
