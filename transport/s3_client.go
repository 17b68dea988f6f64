package transport

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
)

const (
	// maxS3Document is several times a page of a thousand of the longest keys.
	maxS3Document = 16 << 20
	// maxS3Skew is well within the quarter of an hour by which a signature's time may be wrong.
	maxS3Skew = 4 * time.Minute
)

// An s3Client makes requests to one bucket. AWS's library finds the keys and signs. Its own
// S3 client is not used: linking that in makes every start of the program a tenth slower.
type s3Client struct {
	ctx    context.Context // ends with the session
	http   *http.Client
	signer *v4.Signer
	keys   aws.CredentialsProvider
	bucket string
	// endpoint is nil for AWS itself.
	endpoint *url.URL
	// region and clockSkew, which is how far the server's clock is ahead, are corrected by the server's refusals.
	region    string
	clockSkew time.Duration
}

type s3Request struct {
	method, key string
	query       url.Values
	body        []byte
	copyOf      string
}

// call makes a request whose answer says nothing but that it succeeded.
func (c *s3Client) call(r s3Request) error {
	_, err := c.read(r)
	return err
}

func (c *s3Client) read(r s3Request) ([]byte, error) {
	body, err := c.open(r)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(io.LimitReader(body, maxS3Document))
}

func (c *s3Client) decode(r s3Request, document any) error {
	text, err := c.read(r)
	if err != nil {
		return err
	}
	if err := xml.Unmarshal(text, document); err != nil {
		return newError(WrongAddress, "the server's answer is not what S3 gives", "check the link's endpoint").withDetail(err)
	}
	return nil
}

// open returns the body of a successful answer.
func (c *s3Client) open(r s3Request) (io.ReadCloser, error) {
	for corrections := 2; ; corrections-- {
		request, err := c.sign(r)
		if err != nil {
			return nil, err
		}
		response, err := c.http.Do(request)
		if err != nil {
			return nil, err
		}
		if response.StatusCode/100 == 2 {
			return response.Body, nil
		}
		refusal := readS3Refusal(response)
		response.Body.Close()
		if corrections == 0 || !c.correct(refusal) {
			return nil, refusal.explain(c.bucket)
		}
	}
}

// correct reports whether a refusal has shown the region or the time to be wrong.
func (c *s3Client) correct(refusal s3Refusal) bool {
	if refusal.Region != c.region && isRegion(refusal.Region) {
		c.region = refusal.Region
		return true
	}
	if skew := time.Until(refusal.date); !refusal.date.IsZero() && (skew-c.clockSkew).Abs() > maxS3Skew {
		c.clockSkew = skew
		return true
	}
	return false
}

func (c *s3Client) sign(r s3Request) (*http.Request, error) {
	keys, err := c.keys.Retrieve(c.ctx)
	if err != nil {
		return nil, explainKeyFailure(err)
	}
	target := c.bucketURL()
	if r.key != "" || target.Path == "" {
		target.Path += "/" + r.key
	}
	target.RawPath, target.RawQuery = httpbinding.EscapePath(target.Path, false), r.query.Encode()
	request, err := http.NewRequestWithContext(c.ctx, r.method, target.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	// The server checks this sum, so a body that was cut or altered is never stored.
	sum := sha256.Sum256(r.body)
	digest := hex.EncodeToString(sum[:])
	request.Header.Set("X-Amz-Content-Sha256", digest)
	request.Header.Set("User-Agent", "dbremote")
	if r.copyOf != "" {
		request.Header.Set("X-Amz-Copy-Source", r.copyOf)
	}
	return request, c.signer.SignHTTP(c.ctx, keys, request, digest, "s3", c.region, time.Now().Add(c.clockSkew))
}

func (c *s3Client) bucketURL() url.URL {
	if c.endpoint != nil {
		return *c.endpoint
	}
	host := "s3." + c.region + ".amazonaws.com"
	if strings.HasPrefix(c.region, "cn-") {
		host += ".cn"
	}
	// AWS's certificates do not cover a bucket with a dot, and the oldest names are no host names.
	if strings.ContainsAny(c.bucket, "._") || c.bucket != strings.ToLower(c.bucket) {
		return url.URL{Scheme: "https", Host: host, Path: "/" + c.bucket}
	}
	return url.URL{Scheme: "https", Host: c.bucket + "." + host}
}

func (c *s3Client) logout() {}

func (c *s3Client) translateError(err error) error {
	failed, ok := errors.AsType[*url.Error](err)
	switch {
	case !ok:
		return err
	case errors.Is(err, http.ErrSchemeMismatch), strings.Contains(failed.Err.Error(), "malformed HTTP"):
		return errProtocol(failed.Err)
	case classify(failed.Err).Kind == Other: // The HTTP client has many private errors for a connection that ended.
		return errLost(failed.Err)
	}
	return failed.Err
}

// An s3Refusal is an answer that is no success.
type s3Refusal struct {
	Code, Message, Region string

	status int
	date   time.Time
}

func readS3Refusal(response *http.Response) s3Refusal {
	refusal := s3Refusal{status: response.StatusCode}
	// A proxy's answer has no such document, and then the status must do.
	text, _ := io.ReadAll(io.LimitReader(response.Body, maxS3Document))
	_ = xml.Unmarshal(text, &refusal)
	refusal.Region = cmp.Or(response.Header.Get("X-Amz-Bucket-Region"), refusal.Region)
	refusal.date, _ = http.ParseTime(response.Header.Get("Date"))
	return refusal
}

func (r s3Refusal) explain(bucket string) *Error {
	said := fmt.Errorf("%d %s %s", r.status, cmp.Or(r.Code, http.StatusText(r.status)), r.Message)
	switch r.Code {
	case "NoSuchKey":
		return errGone()
	case "NoSuchBucket", "InvalidBucketName":
		return newServerError(WrongAddress, fmt.Sprintf("there is no bucket %q", bucket), "create it, or correct the URL").withDetail(said)
	case "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken":
		return errLogin(said)
	case "EntityTooLarge":
		return errTooLarge(said)
	case "QuotaExceeded", "XMinioAdminBucketQuotaExceeded":
		return errFull(said)
	case "RequestTimeout", "IncompleteBody", "XAmzContentSHA256Mismatch":
		return errLost(said)
	}
	switch r.status {
	case http.StatusUnauthorized:
		return errLogin(said)
	case http.StatusForbidden:
		return errDenied(said)
	case http.StatusRequestEntityTooLarge:
		return errTooLarge(said)
	case http.StatusInsufficientStorage:
		return errFull(said)
	case http.StatusRequestTimeout, http.StatusGatewayTimeout:
		return errBusy(said).withScope(scopeConnection)
	case http.StatusConflict, http.StatusTooManyRequests, http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable:
		return errBusy(said).withScope(scopeConnection).asAnswered() // S3 expects these to be tried again.
	}
	return newError(WrongAddress, "the server refused the request", "check the link's bucket, endpoint and region").withDetail(said)
}
