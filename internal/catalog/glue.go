package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/aws/smithy-go"

	"icefs/internal/base/awsconf"
)

// passingGlueCodes come with status 400, so the SDK takes them for the caller's fault.
var passingGlueCodes = []string{"OperationTimeoutException", "FederationSourceRetryableException", "ResourceNotReadyException"}

type glueCatalog struct {
	identifier []string
	properties map[string]string

	client *glue.Client
	region string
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
	g.client = glue.NewFromConfig(config, func(options *glue.Options) {
		options.Retryer, options.RetryMaxAttempts = aws.NopRetryer{}, 0 // Table.locate retries
		if endpoint := g.properties["glue.endpoint"]; endpoint != "" {
			options.BaseEndpoint = &endpoint
		}
	})
	return nil
}

func (g *glueCatalog) locate(ctx context.Context) (entry, error) {
	if g.client == nil {
		if err := g.connect(ctx); err != nil {
			return entry{}, err
		}
	}
	request := &glue.GetTableInput{DatabaseName: &g.identifier[0], Name: &g.identifier[1]}
	if id := g.properties["glue.id"]; id != "" {
		request.CatalogId = &id
	}
	answer, err := g.client.GetTable(ctx, request)
	if _, missing := errors.AsType[*types.EntityNotFoundException](err); missing || err == nil && answer.Table == nil {
		return entry{}, fmt.Errorf("%w in %s: check the names of the database and the table, client.region and glue.id", errNoTable, g.region)
	}
	if err != nil {
		return entry{}, g.explain(ctx, err)
	}
	kind := cmp.Or(answer.Table.Parameters["table_type"], aws.ToString(answer.Table.TableType))
	if !strings.EqualFold(kind, "iceberg") && !strings.EqualFold(kind, "customer") { // the second is the type of S3 Tables
		return entry{}, errNotIceberg
	}
	return entryOf(answer.Table.Parameters), nil
}

func (g *glueCatalog) explain(ctx context.Context, err error) error {
	if failure, ok := errors.AsType[*smithy.OperationError](err); ok {
		err = failure.Err
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && slices.Contains(passingGlueCodes, refusal.ErrorCode()) {
		return transient{error: fmt.Errorf("%w: check Glue's health, or try later", err)}
	}
	_, garbled := errors.AsType[*smithy.DeserializationError](err)
	if garbled || ctx.Err() != nil || retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool() {
		return transient{error: fmt.Errorf("%w: check the network, glue.endpoint and client.region", err)}
	}
	g.client = nil // the next call reads ~/.aws again, where credentials may have been replaced
	return fmt.Errorf("%w: check the AWS credentials, and that they allow glue:GetTable in %s", err, g.region)
}
