package transport_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/textproto"
	"path/filepath"
	"testing"
	"time"
)

// A dialogue is the server's side of a protocol of lines.
type dialogue struct {
	conn net.Conn
	*textproto.Conn
}

func newDialogue(conn net.Conn) *dialogue { return &dialogue{conn, textproto.NewConn(conn)} }

func (d *dialogue) say(text string) { _ = d.PrintfLine("%s", text) }

// ask returns "" once the client has gone.
func (d *dialogue) ask(text string) string {
	d.say(text)
	line, _ := d.ReadLine()
	return line
}

func (d *dialogue) secure(config *tls.Config) { *d = *newDialogue(tls.Server(d.conn, config)) }

// certify makes a certificate with only a common name, as `openssl req -x509` does, and saves it.
// Without an issuer it signs itself.
func certify(t *testing.T, name string, issuer *tls.Config, changes ...func(*x509.Certificate)) (config *tls.Config, file string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour),
		IsCA: issuer == nil, BasicConstraintsValid: true}
	for _, change := range changes {
		change(template)
	}
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if issuer != nil {
		signer = issuer.Certificates[0]
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	must(t, err)
	leaf, err := x509.ParseCertificate(der)
	must(t, err)
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}}},
		write(t, filepath.Join(t.TempDir(), "cert.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}
