// Package awsconf builds the AWS SDK's configuration that S3, KMS and Glue share.
package awsconf

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
)

// Load returns the SDK's usual configuration, with the region that Iceberg's
// properties name. Region is empty if nothing names one. It makes no request.
func Load(ctx context.Context, properties map[string]string) (aws.Config, error) {
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(properties["client.region"]),
		config.WithLogger(logging.Nop{}), // the SDK would write to stderr
	)
	if err != nil {
		return cfg, fmt.Errorf("the AWS configuration: %w: check AWS_PROFILE and ~/.aws/config", err)
	}
	return cfg, nil
}
