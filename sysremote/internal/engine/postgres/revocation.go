package postgres

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// revocations are the lists of revoked certificates that the URL names.
type revocations []*x509.RevocationList

// readRevocations passes over a missing file, as libpq does. In a folder, the lists have the names that openssl rehash gives.
func readRevocations(file, dir string) (lists revocations, err error) {
	files := []string{file}
	if dir != "" {
		found, _ := fs.Glob(os.DirFS(dir), "*.r[0-9]*") // The pattern is sound.
		files = append(files, mapped(found, func(name string) string { return filepath.Join(dir, name) })...)
	}
	for _, name := range files {
		data, err := os.ReadFile(name)
		if name == "" || errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		before := len(lists)
		for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
			if block.Type != "X509 CRL" {
				continue
			}
			list, err := x509.ParseRevocationList(block.Bytes)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			lists = append(lists, list)
		}
		if len(lists) == before {
			return nil, fmt.Errorf("%s holds no revocation list in PEM form", name)
		}
	}
	return lists, nil
}

func (lists revocations) check(state tls.ConnectionState) error {
	for _, certificate := range state.PeerCertificates {
		isListed := func(e x509.RevocationListEntry) bool { return e.SerialNumber.Cmp(certificate.SerialNumber) == 0 }
		for _, list := range lists {
			if bytes.Equal(list.RawIssuer, certificate.RawIssuer) && slices.ContainsFunc(list.RevokedCertificateEntries, isListed) {
				return errors.New("the server's certificate has been revoked")
			}
		}
	}
	return nil
}
