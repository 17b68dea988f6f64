package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/smithy-go/logging"
)

// bucketPlaceholder marks the bucket's place in an endpoint. Without it, the bucket ends the path.
const bucketPlaceholder = "{bucket}"

// In an s3: URL the user is the access key, and the host is the bucket.
func openS3(at endpoint, s Settings, opts *sessionOptions) (Link, error) {
	prefix := strings.TrimLeft(strings.TrimRight(at.path, "/")+"/", "/")
	switch {
	case at.port != defaultPorts["s3"] || !isMadeOf(at.host, ".-_"):
		return nil, newError(WrongAddress, "an s3: URL names a bucket, not a server",
			"write it as s3://ACCESSKEY@BUCKET/PREFIX, and give the server as the link's endpoint")
	case at.user == "" && at.password != "":
		return nil, newError(WrongAddress, "the password is a secret key, but the URL has no access key",
			"write it as s3://ACCESSKEY@BUCKET/PREFIX")
	}
	return newSessionLink(s.URL, opts, func(mon *ioMonitor) (*s3Session, error) {
		client, err := newS3Client(mon, at, s)
		return &s3Session{client, prefix}, err
	}), nil
}

// isMadeOf reports whether text has only ASCII letters, digits and the given signs.
func isMadeOf(text, signs string) bool {
	return strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"+signs) == ""
}

// isRegion keeps a region from making another host of AWS's name.
func isRegion(text string) bool { return text != "" && isMadeOf(text, "-_") }

// newS3Client takes what the link's settings lack from AWS's variables and files. It makes no request to the bucket.
func newS3Client(mon *ioMonitor, at endpoint, s Settings) (*s3Client, error) {
	ambient, err := loadAWSConfig(mon, at, s)
	if err != nil {
		return nil, newServerError(WrongAddress, "cannot use AWS's variables and files", "correct them").withDetail(err)
	}
	c := &s3Client{
		ctx: mon.ctx, bucket: at.host, keys: ambient.Credentials, region: cmp.Or(ambient.Region, "us-east-1"),
		signer: v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }),
	}
	if !isRegion(c.region) {
		return nil, newServerError(WrongAddress, fmt.Sprintf("%q is not a region", c.region), "give one such as eu-north-1")
	}
	if server := cmp.Or(s.Endpoint, ambientEndpoint(mon.ctx, ambient)); server != "" {
		if c.endpoint, err = parseS3Endpoint(server, c.bucket, s.AllowCleartext); err != nil {
			return nil, err
		}
	}
	if c.http, err = newS3HTTPClient(mon, c.endpoint, cmp.Or(s.CAFile, os.Getenv("AWS_CA_BUNDLE"))); err != nil {
		return nil, err
	}
	keys, err := c.keys.Retrieve(mon.ctx)
	if err != nil {
		return nil, explainKeyFailure(err)
	}
	if at.user != "" && keys.AccessKeyID != at.user {
		return nil, newServerError(Refused, "the link has no password, and AWS's variables and files have another access key than its URL",
			"give the secret key as the link's password, or take the access key out of the URL")
	}
	return c, nil
}

func loadAWSConfig(mon *ioMonitor, at endpoint, s Settings) (aws.Config, error) {
	options := []func(*config.LoadOptions) error{
		config.WithRegion(s.Region),
		config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) { t.DialContext = httpDialer(mon) })),
		// The mode "auto", which a profile may name, asks the metadata address for the machine's region.
		config.WithDefaultsMode(aws.DefaultsModeStandard),
	}
	if at.password != "" {
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(at.user, at.password, "")))
	}
	if !s.InstanceRole {
		options = append(options,
			config.WithEC2RoleCredentialOptions(func(o *ec2rolecreds.Options) { o.Client = noMetadata{} }),
			config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) {
				o.HTTPClient, o.Retryer = noMetadata{}, aws.NopRetryer{}
			}))
	}
	return config.LoadDefaultConfig(mon.ctx, options...)
}

// noMetadata stands in for the clients that would ask a machine's or a container's metadata address for keys.
type noMetadata struct{}

func (noMetadata) GetMetadata(context.Context, *imds.GetMetadataInput, ...func(*imds.Options)) (*imds.GetMetadataOutput, error) {
	return nil, errNoKeys()
}

func (noMetadata) Do(*http.Request) (*http.Response, error) { return nil, errNoKeys() }

func errNoKeys() *Error {
	return newServerError(Refused, "there are no keys for the bucket",
		"give the access key in the URL and the secret key as the password, or set AWS's variables or files, "+
			"or set instance_role: true to ask this machine's metadata address")
}

func explainKeyFailure(err error) error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok { // Its text quotes the program's output, which may hold keys.
		return newServerError(Refused, "the credential_process of AWS's profile gave no keys", "run it by hand to see why")
	}
	if isLost(err) {
		return errLost(err)
	}
	return newServerError(Refused, "cannot get keys for the bucket", "check AWS's variables and files").withDetail(err)
}

// ambientEndpoint prefers an endpoint for S3 to one for all services, as AWS's tools do.
func ambientEndpoint(ctx context.Context, ambient aws.Config) string {
	if ignore, _, _ := config.GetIgnoreConfiguredEndpoints(ctx, ambient.ConfigSources); ignore {
		return ""
	}
	if server := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")); server != "" {
		return server
	}
	for _, source := range ambient.ConfigSources {
		if profile, ok := source.(config.SharedConfig); ok {
			server, _, _ := profile.GetServiceBaseEndpoint(ctx, "S3")
			return cmp.Or(server, profile.BaseEndpoint)
		}
	}
	return ""
}

// parseS3Endpoint returns the bucket's URL on a server.
func parseS3Endpoint(server, bucket string, allowCleartext bool) (*url.URL, error) {
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	if server = strings.TrimRight(server, "/"); !strings.Contains(server, bucketPlaceholder) {
		server += "/" + bucketPlaceholder
	}
	u, err := url.Parse(strings.ReplaceAll(server, bucketPlaceholder, bucket))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.User != nil || strings.ContainsAny(server, "?#"):
		return nil, newServerError(WrongAddress, "the endpoint is malformed", "write it as https://HOST:PORT")
	case u.Scheme == "http" && !allowCleartext:
		return nil, errNoTLS(errors.New("the endpoint is an http: URL"), "give its https: URL, or set allow_cleartext: true "+
			"for this link in the configuration file to send signatures and tokens unprotected")
	}
	return u, nil
}

func newS3HTTPClient(mon *ioMonitor, endpoint *url.URL, caFile string) (*http.Client, error) {
	host := "" // At AWS it follows the region, so the HTTP client fills it in.
	if endpoint != nil {
		host = endpoint.Hostname()
	}
	tlsConfig, err := newTLS(host, caFile)
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: httpDialer(mon), TLSClientConfig: tlsConfig, DisableCompression: true,
		},
		// A signature holds for one URL, and a token must not go to another host.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, err
}

func httpDialer(mon *ioMonitor) func(context.Context, string, string) (net.Conn, error) {
	return func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := mon.dial(network, address)
		if err != nil {
			return nil, err
		}
		conn.auxiliary = true // HTTP servers close connections as they please.
		return conn, nil
	}
}
