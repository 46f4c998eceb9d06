package catalog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go/catalog/glue"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awsglue "github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"

	"icefs/internal/awsconf"
)

// passingGlueCodes come with status 400, so the SDK takes them for the caller's fault.
var passingGlueCodes = []string{"OperationTimeoutException", "FederationSourceRetryableException", "ResourceNotReadyException"}

type glueCatalog struct {
	identifier []string
	properties map[string]string

	client *glue.Catalog
	region string
	// parameters are those of the table that Glue described last.
	parameters map[string]string
}

func newGlue(identifier []string, properties map[string]string) (backend, string, error) {
	where := "the Glue catalog"
	if id := properties["glue.id"]; id != "" {
		where += " " + id
	}
	if properties["glue.endpoint"] != "" {
		endpoint, err := parseHTTP(properties, "glue.endpoint")
		if err != nil {
			return nil, "", err
		}
		where += " at " + endpoint.String()
	}
	return &glueCatalog{identifier: identifier, properties: properties}, where, nil
}

func (g *glueCatalog) connect(ctx context.Context) error {
	config, err := awsconf.Load(ctx, g.properties)
	if err != nil {
		return err
	}
	if g.region = config.Region; g.region == "" {
		return errors.New("no AWS region is set: add --conf client.region=REGION, or set AWS_REGION")
	}
	if endpoint := g.properties["glue.endpoint"]; endpoint != "" {
		config.ServiceOptions = append(config.ServiceOptions, func(_ string, options any) {
			if options, isGlue := options.(*awsglue.Options); isGlue {
				options.BaseEndpoint = &endpoint // unlike config.BaseEndpoint, this wins over the environment
			}
		})
	}
	config.Retryer, config.RetryMaxAttempts = func() aws.Retryer { return aws.NopRetryer{} }, 0 // Table.locate retries
	config.APIOptions = append(config.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("keepParameters", g.keepParameters), middleware.Before)
	})
	properties := glue.AwsProperties{}
	if id := g.properties["glue.id"]; id != "" {
		properties[glue.CatalogIdKey] = id
	}
	g.client, err = glue.NewCatalog(glue.WithAwsConfig(config), glue.WithAwsProperties(properties))
	return err
}

func (g *glueCatalog) keepParameters(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
	out, metadata, err := next.HandleInitialize(ctx, in)
	if result, ok := out.Result.(*awsglue.GetTableOutput); ok && err == nil && result.Table != nil {
		g.parameters = result.Table.Parameters
	}
	return out, metadata, err
}

func (g *glueCatalog) locate(ctx context.Context) (string, error) {
	if g.client == nil {
		if err := g.connect(ctx); err != nil {
			return "", err
		}
	}
	g.parameters = nil
	// Unlike LoadTable, this does not read the metadata file.
	exists, err := g.client.CheckTableExists(ctx, g.identifier)
	if err == nil && !exists {
		return "", fmt.Errorf("%w in %s: check the names of the database and the table, client.region and glue.id", errNoTable, g.region)
	}
	if err == nil {
		return g.parameters["metadata_location"], nil
	}
	failure, requestFailed := errors.AsType[*smithy.OperationError](err)
	if !requestFailed {
		return "", fmt.Errorf("%w: check the name", err)
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && slices.Contains(passingGlueCodes, refusal.ErrorCode()) {
		return "", transient{fmt.Errorf("%w: check Glue's health, or try later", failure.Err)}
	}
	_, garbled := errors.AsType[*smithy.DeserializationError](err)
	if garbled || ctx.Err() != nil || retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool() {
		return "", transient{fmt.Errorf("%w: check the network, glue.endpoint and client.region", failure.Err)}
	}
	g.client = nil // the next call reads ~/.aws again, where credentials may have been replaced
	return "", fmt.Errorf("%w: check the AWS credentials, and that they allow glue:GetTable in %s", failure.Err, g.region)
}
