package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/glue"
	"github.com/aws/aws-sdk-go-v2/service/glue/types"
	"github.com/aws/smithy-go"

	"icefs/internal/base/awsconf"
	"icefs/internal/base/retry"
)

// passingGlueCodes come with status 400, so the SDK takes them for the caller's fault.
var passingGlueCodes = []string{"OperationTimeoutException", "FederationSourceRetryableException", "ResourceNotReadyException"}

type glueClient struct {
	properties map[string]string
	catalogID  *string
	// sdk is nil until it is needed.
	sdk atomic.Pointer[glueCalls]
}

// glueCalls are all that icefs uses of the SDK's client. If the client itself were
// a field, the linker would keep its hundreds of other methods, which take 10 MB.
type glueCalls struct {
	region       string
	GetTable     func(context.Context, *glue.GetTableInput, ...func(*glue.Options)) (*glue.GetTableOutput, error)
	GetTables    func(context.Context, *glue.GetTablesInput, ...func(*glue.Options)) (*glue.GetTablesOutput, error)
	GetDatabases func(context.Context, *glue.GetDatabasesInput, ...func(*glue.Options)) (*glue.GetDatabasesOutput, error)
}

func newGlue(properties map[string]string) (client, string, error) {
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
	return &glueClient{properties: properties, catalogID: optional(properties["glue.id"])}, where, nil
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (g *glueClient) connect(ctx context.Context) (*glueCalls, error) {
	if sdk := g.sdk.Load(); sdk != nil {
		return sdk, nil
	}
	config, err := awsconf.Load(ctx, g.properties)
	if err != nil {
		return nil, err
	}
	if config.Region == "" {
		return nil, errors.New("no AWS region is set: add --conf client.region=REGION, or set AWS_REGION")
	}
	whole := glue.NewFromConfig(config, func(options *glue.Options) {
		options.Retryer, options.RetryMaxAttempts = aws.NopRetryer{}, 0 // the Catalog retries
		options.BaseEndpoint = cmp.Or(optional(g.properties["glue.endpoint"]), options.BaseEndpoint)
	})
	sdk := &glueCalls{config.Region, whole.GetTable, whole.GetTables, whole.GetDatabases}
	g.sdk.Store(sdk)
	return sdk, nil
}

// call makes one request. missing is the error for something that does not exist.
func (g *glueClient) call(ctx context.Context, action string, missing error, request func(*glueCalls) error) error {
	sdk, err := g.connect(ctx)
	if err != nil {
		return err
	}
	if err = request(sdk); err == nil {
		return nil
	}
	region := sdk.region
	if failure, ok := errors.AsType[*smithy.OperationError](err); ok {
		err = failure.Err
	}
	if _, notFound := errors.AsType[*types.EntityNotFoundException](err); notFound {
		return fmt.Errorf("%w in %s: check the names of the database and the table, client.region and glue.id", missing, region)
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok && slices.Contains(passingGlueCodes, refusal.ErrorCode()) {
		return retry.Temporary(fmt.Errorf("%w: check Glue's health, or try later", err), 0)
	}
	_, garbled := errors.AsType[*smithy.DeserializationError](err)
	if garbled || ctx.Err() != nil || awsretry.IsErrorRetryables(awsretry.DefaultRetryables).IsErrorRetryable(err).Bool() {
		return retry.Temporary(fmt.Errorf("%w: check the network, glue.endpoint and client.region", err), 0)
	}
	g.sdk.CompareAndSwap(sdk, nil) // the next call reads ~/.aws again, where credentials may have been replaced
	return fmt.Errorf("%w: check the AWS credentials, and that they allow glue:%s in %s", err, action, region)
}

func isIcebergInGlue(table types.Table) bool {
	kind := cmp.Or(table.Parameters["table_type"], aws.ToString(table.TableType))
	return strings.EqualFold(kind, "iceberg") || strings.EqualFold(kind, "customer") // the second is the type of S3 Tables
}

func (g *glueClient) load(ctx context.Context, t *Table) (entry, error) {
	var answer *glue.GetTableOutput
	err := g.call(ctx, "GetTable", errNoTable, func(sdk *glueCalls) (err error) {
		answer, err = sdk.GetTable(ctx, &glue.GetTableInput{CatalogId: g.catalogID, DatabaseName: &t.identifier[0], Name: &t.identifier[1]})
		if err == nil && answer.Table == nil {
			err = &types.EntityNotFoundException{}
		}
		return err
	})
	if err != nil {
		return entry{}, err
	}
	if !isIcebergInGlue(*answer.Table) {
		return entry{}, errNotIceberg
	}
	return entryOf(answer.Table.Parameters), nil
}

func (g *glueClient) namespaces(ctx context.Context, _ []string, token string) (found page, err error) {
	err = g.call(ctx, "GetDatabases", errNoNamespace, func(sdk *glueCalls) error {
		answer, err := sdk.GetDatabases(ctx, &glue.GetDatabasesInput{CatalogId: g.catalogID, NextToken: optional(token)})
		if err != nil {
			return err
		}
		for _, database := range answer.DatabaseList {
			found.names = append(found.names, aws.ToString(database.Name))
		}
		found.next = aws.ToString(answer.NextToken)
		return nil
	})
	return found, err
}

func (g *glueClient) tables(ctx context.Context, namespace []string, token string) (found page, err error) {
	err = g.call(ctx, "GetTables", errNoNamespace, func(sdk *glueCalls) error {
		answer, err := sdk.GetTables(ctx, &glue.GetTablesInput{CatalogId: g.catalogID, DatabaseName: &namespace[0], NextToken: optional(token)})
		if err != nil {
			return err
		}
		for _, table := range answer.TableList {
			if isIcebergInGlue(table) {
				found.names = append(found.names, aws.ToString(table.Name))
			}
		}
		found.next = aws.ToString(answer.NextToken)
		return nil
	})
	return found, err
}

func (g *glueClient) commit(context.Context, *Table, entry, Change) (string, error) {
	return "", fmt.Errorf("%w: icefs does not commit through Glue", errors.ErrUnsupported)
}
