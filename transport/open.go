package transport

import (
	"cmp"
	"strings"
	"time"
)

// Open checks the settings and returns their link, which connects when first
// used, keeps its connections, and replaces those that are lost. The link is
// also a [Shelver], a [Sizer] and a [Watcher]; where the server cannot tell of
// arrivals, Watch returns [errors.ErrUnsupported]. An AMQP link is a [Queue] too.
//
// An operation fails with an [*Error], or with its context's error. After a failure
// that all operations would share, they fail at once for up to half a minute.
func Open(s Settings) (Link, error) {
	l, err := open(s)
	if err != nil {
		return nil, linkError(err, s.URL, s.Password)
	}
	return l, nil
}

func open(s Settings) (Link, error) {
	if s.Timeout < 0 || s.Retries < 0 || s.RateLimit < 0 {
		return nil, newError(WrongAddress, "the timeout, retries or rate limit is negative", "correct the link's settings")
	}
	if s.OAuth != nil && !strings.HasPrefix(strings.ToLower(s.URL), "smtp") {
		return nil, newError(WrongAddress, "only a mail link logs in by OAuth", "remove the link's oauth")
	}
	opts := &sessionOptions{cmp.Or(s.Timeout, time.Minute), s.Retries, newLimiter(s.RateLimit), []string{s.Password}}
	if root, ok := Folder(s.URL); ok {
		return openFolder(root, opts)
	}
	at, err := parseLink(s.URL)
	if err != nil {
		return nil, err
	}
	at.password = cmp.Or(s.Password, at.password)
	opts.secrets = append(opts.secrets, at.password)
	switch at.scheme {
	case "sftp":
		return openSFTP(at, s, opts)
	case "ftp", "ftps":
		return openFTP(at, s, opts)
	case "nats":
		return openNATS(at, s, opts)
	case "s3":
		return openS3(at, s, opts)
	case "amqp", "amqps":
		return openAMQP(at, s, opts)
	}
	return openMail(at, s, opts)
}
