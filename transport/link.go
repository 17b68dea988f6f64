// Package transport moves named bytes between inboxes: on a folder, an SFTP,
// FTP or NATS server, in an S3 bucket or an AMQP queue, or by mail.
// It knows no message format and no database.
package transport

import (
	"context"
	"io"
	"iter"
	"time"
)

// A Link reaches the inboxes of sites. An address names one inbox.
// A Link serves one goroutine at a time.
type Link interface {
	// Put leaves data in an inbox. The item appears whole or not at all, and
	// is durable when Put returns nil.
	Put(ctx context.Context, address, name string, data []byte) error
	// List returns what waits in an inbox, except unfinished puts and items set
	// aside. An inbox that nothing was ever put in is empty.
	List(ctx context.Context, address string) ([]Item, error)
	// Get opens an item. The caller may close it early, and must close it
	// before the next call. The error for an item that is gone is [io/fs.ErrNotExist].
	Get(ctx context.Context, address string, item Item) (io.ReadCloser, error)
	// Delete removes an item. One that is already gone is no error.
	Delete(ctx context.Context, address string, item Item) error
	// Close ends the link's connections.
	Close() error
}

// An Item is one entry of an inbox.
type Item struct {
	// ID finds the item again. Only the link that listed it knows its form.
	ID string
	// Name is what Put was given, or whatever a person has renamed it to.
	Name string
	// Size is about how many bytes Get yields: exact for files, a bound for mail.
	Size int64
	// Recent marks a file that changed so lately that another program may still be writing it.
	Recent bool
}

// A Shelver is a Link that can keep an item for a person to look at, while
// List no longer returns it.
type Shelver interface {
	SetAside(ctx context.Context, address string, item Item) error
}

// A Sizer is a Link that encodes what it carries, or whose server limits it.
type Sizer interface {
	// Fit returns the most bytes that Put may be given if an item is to take
	// at most limit bytes on the link and be accepted by the server.
	Fit(ctx context.Context, limit int) (int, error)
}

// A Watcher is a Link that can tell when something arrives.
type Watcher interface {
	// Watch calls arrived whenever the inbox may have gained an item, until ctx
	// ends or the link fails. It may run beside the Link's other methods.
	Watch(ctx context.Context, address string, arrived func()) error
}

// A Queue is a Link that can list an item only by taking it, which hides it from other readers.
// Its List, Get and Delete each read the queue from its head, so whoever wants all items uses Batches.
type Queue interface {
	// Batches takes an inbox's items a few at a time. Those of the latest batch are cheap to get, delete
	// and set aside. What is left goes back when the loop ends, as it does after an error.
	Batches(ctx context.Context, address string) iter.Seq2[[]Item, error]
	// FitQueue is a [Sizer]'s Fit for one inbox, since each has its own limit.
	FitQueue(ctx context.Context, address string, limit int) (int, error)
}

// Settings say how to reach a link. Only URL is always needed.
type Settings struct {
	// URL is a path, or a file:, sftp:, ftp:, ftps:, smtp:, smtps:, nats:, s3:, amqp: or amqps: URL.
	URL string
	// Receive is the imap: or imaps: URL of a mail link's own mailbox.
	Receive string
	// From is the sender of a mail link's emails.
	From string
	// Password logs in, or unlocks KeyFile.
	Password string
	// OAuth, if set, logs in to a mail link's servers with tokens.
	OAuth *OAuth
	// KeyFile is an SSH private key, or a NATS credentials file or NKey seed.
	KeyFile string
	// KnownHosts is the file that SSH host keys are checked against.
	KnownHosts string
	// Endpoint is the URL of an S3 server other than AWS, and Region that of the bucket.
	Endpoint, Region string
	// InstanceRole lets an S3 link ask this machine's or container's metadata address for keys.
	InstanceRole bool
	// VirtualHost is RabbitMQ's, if it is not the default one.
	VirtualHost string
	// CAFile holds certificates to trust in place of the system's.
	CAFile string
	// AllowCleartext lets the password go to a server that offers no TLS.
	AllowCleartext bool
	// Timeout bounds each wait for the server. Zero means a minute.
	Timeout time.Duration
	// Retries is how often an operation is tried again after a lost connection.
	Retries int
	// RateLimit is in bytes a second. Zero means none.
	RateLimit int
	// Notify, if set, is told of what a person should know but fails no operation,
	// such as an email that bounced.
	Notify func(notice string)
}
