package transport

import (
	"crypto/rand"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/smithy-go/encoding/httpbinding"
)

// s3Session keeps inboxes as PREFIX/ADDRESS/NAME in a bucket.
type s3Session struct {
	*s3Client
	prefix string // empty, or ends in a slash
}

// inbox is in lower case, since finding another spelling would take a second request.
func (s *s3Session) inbox(address string) string { return s.prefix + strings.ToLower(address) + "/" }

func (s *s3Session) put(address, name string, data []byte) error {
	return s.call(s3Request{method: http.MethodPut, key: s.inbox(address) + name, body: data})
}

// An s3Page is an answer to ListObjectsV2.
type s3Page struct {
	XMLName               xml.Name `xml:"ListBucketResult"`
	EncodingType          string
	IsTruncated           bool
	NextContinuationToken string
	Contents              []struct {
		Key  string
		Size int64
	}
}

func (s *s3Session) list(address string) ([]Item, error) {
	// Without the encoding, a key with a control character would spoil the XML of the whole page.
	query := url.Values{"list-type": {"2"}, "prefix": {s.inbox(address)}, "delimiter": {"/"}, "encoding-type": {"url"}}
	var items []Item
	for {
		var page s3Page
		if err := s.decode(s3Request{method: http.MethodGet, query: query}, &page); err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			if key, err := url.QueryUnescape(object.Key); err == nil && page.EncodingType == "url" {
				object.Key = key
			}
			if name, ok := s.nameIn(address, object.Key); ok {
				items = append(items, Item{ID: object.Key, Name: name, Size: object.Size})
			}
		}
		if !page.IsTruncated {
			return items, nil
		}
		if page.NextContinuationToken == "" || page.NextContinuationToken == query.Get("continuation-token") {
			return nil, errProtocol(errors.New("its listing does not say where the next page starts"))
		}
		query.Set("continuation-token", page.NextContinuationToken)
	}
}

// nameIn returns the name of an object that lies directly in the inbox.
func (s *s3Session) nameIn(address, key string) (string, bool) {
	name, ok := strings.CutPrefix(key, s.inbox(address))
	return name, ok && strings.Trim(name, ".") != "" && !strings.Contains(name, "/")
}

func (s *s3Session) get(address string, item Item) (io.ReadCloser, error) {
	if _, ok := s.nameIn(address, item.ID); !ok {
		return nil, errGone()
	}
	return s.open(s3Request{method: http.MethodGet, key: item.ID})
}

func (s *s3Session) remove(address string, item Item) error {
	if _, ok := s.nameIn(address, item.ID); !ok {
		return errGone()
	}
	return s.call(s3Request{method: http.MethodDelete, key: item.ID})
}

// setAside moves the item below the inbox, where it does not lengthen the listing.
func (s *s3Session) setAside(address string, item Item) error {
	body, err := s.get(address, item) // Servers differ in what they answer to a copy of nothing.
	if err != nil {
		return err
	}
	body.Close()
	name, _ := s.nameIn(address, item.ID)
	// The random part keeps an earlier item of the same name.
	key := fmt.Sprintf("%s%s/%s/%s", s.inbox(address), asideSuffix, rand.Text()[:6], name)
	// A copy that fails after it has begun has the status 200, and another document than this.
	var copied struct {
		XMLName xml.Name `xml:"CopyObjectResult"`
	}
	source := httpbinding.EscapePath("/"+s.bucket+"/"+item.ID, false)
	if err := s.decode(s3Request{method: http.MethodPut, key: key, copyOf: source}, &copied); err != nil {
		return err
	}
	return s.remove(address, item)
}
