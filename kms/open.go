package kms

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/apache/iceberg-go/encryption"
)

const (
	typeProperty = "encryption.kms-type"
	implProperty = "encryption.kms-impl"
)

var typeOfJavaClass = map[string]string{
	"org.apache.iceberg.aws.AwsKeyManagementClient":                   "aws",
	"org.apache.iceberg.gcp.GcpKeyManagementClient":                   "gcp",
	"org.apache.iceberg.azure.keymanagement.AzureKeyManagementClient": "azure",
}

// PropertyNames returns the names of the properties that [Open] reads.
func PropertyNames() []string {
	return []string{
		typeProperty, implProperty,
		awsEndpointProperty, awsAlgorithmProperty, awsRegionProperty,
		gcpEndpointProperty, gcpTokenProperty, gcpNoAuthProperty,
		azureURLProperty, azureAlgorithmProperty,
		vaultAddressProperty, vaultTokenProperty, vaultNamespaceProperty, vaultMountProperty,
		execCommandProperty,
	}
}

// Open returns a client of the KMS that encryption.kms-type names: aws, gcp,
// azure, vault or exec. Without that property, encryption.kms-impl may name one
// of the three clients of Iceberg for Java. If neither does, Open returns nil, nil.
//
// Open makes no request. The client is safe for concurrent use, and retries an
// outage for at most 40 seconds. Its errors wrap encryption.ErrUnknownKeyID if
// there is no such key, and encryption.ErrAuthenticationFailed if the wrapped
// key does not fit. Any other failure is temporary, or one of configuration.
func Open(ctx context.Context, properties map[string]string) (encryption.KeyManagementClient, error) {
	var (
		client = &remote{limits: usualLimits}
		err    error
	)
	switch strings.ToLower(cmp.Or(properties[typeProperty], typeOfJavaClass[properties[implProperty]])) {
	case "":
		return nil, nil
	case "aws":
		client.name = "AWS KMS"
		client.provider, err = openAWS(ctx, properties)
	case "gcp":
		client.name = "GCP KMS"
		client.provider, err = openGCP(properties)
	case "azure":
		client.name = "Azure Key Vault"
		client.provider, err = openAzure(properties)
	case "vault":
		client.name = "Vault"
		client.provider, err = openVault(properties)
	case "exec":
		client.name = "exec KMS"
		client.limits.attempt = client.limits.total // a slow command is not started twice
		client.provider, err = openExec(properties)
	default:
		return nil, errors.New(typeProperty + " names no known KMS: choose aws, gcp, azure, vault or exec")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", client.name, err)
	}
	return client, nil
}

// parseEndpoint does not show text, which may hold a password.
func parseEndpoint(setting, text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil || strings.ContainsAny(text, "?#") {
		return nil, fmt.Errorf("%s is not a plain URL: write https://HOST or https://HOST:PORT", setting)
	}
	return u, nil
}

// chooseAlgorithm returns the one of choices that a property names, in any case.
func chooseAlgorithm[A ~string](properties map[string]string, property string, usual A, choices []A) (A, error) {
	for _, choice := range choices {
		if strings.EqualFold(string(choice), cmp.Or(properties[property], string(usual))) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("%s names no known algorithm: choose one of %v", property, choices)
}
