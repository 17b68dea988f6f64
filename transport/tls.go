package transport

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"example.org/dbremote/internal/textfile"
)

// readSettingFile reads the text file that a setting names.
func readSettingFile(setting, path string) ([]byte, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, errSetting(setting, path, errors.Unwrap(err))
	}
	return []byte(text), nil
}

func errSetting(setting, path string, err error) *Error {
	return newServerError(WrongAddress, "cannot use "+path, "correct the link's "+setting).withDetail(err)
}

// newTLS trusts the certificates in caFile, or else the system's.
func newTLS(host, caFile string) (*tls.Config, error) {
	config := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	if caFile == "" {
		return config, nil
	}
	trusted, err := readCertificates(caFile)
	if err != nil {
		return nil, err
	}
	config.RootCAs = x509.NewCertPool()
	for _, certificate := range trusted {
		config.RootCAs.AddCert(certificate)
	}
	// The usual check gives way to one that also knows the certificates which people make themselves.
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) error {
		shown, name := state.PeerCertificates, cmp.Or(state.ServerName, host)
		// The server's own certificate in ca_file identifies it as an SSH host key does, whatever name and purpose that has.
		if slices.ContainsFunc(trusted, shown[0].Equal) {
			return verifyDates(shown)
		}
		if hasName := len(shown[0].DNSNames)+len(shown[0].IPAddresses) > 0; !hasName && strings.EqualFold(shown[0].Subject.CommonName, name) {
			name = ""
		}
		return verifyChain(shown, config.RootCAs, name)
	}
	return config, nil
}

func verifyDates(shown []*x509.Certificate) error {
	if own, now := shown[0], time.Now(); now.Before(own.NotBefore) || now.After(own.NotAfter) {
		return &tls.CertificateVerificationError{UnverifiedCertificates: shown, Err: x509.CertificateInvalidError{Cert: own, Reason: x509.Expired,
			Detail: fmt.Sprintf("it holds from %s to %s", own.NotBefore.Format(time.RFC3339), own.NotAfter.Format(time.RFC3339))}}
	}
	return nil
}

// verifyChain uses the system's roots if it is given none, and checks no name if that is empty.
func verifyChain(shown []*x509.Certificate, roots *x509.CertPool, name string) error {
	options := x509.VerifyOptions{Roots: roots, DNSName: name, Intermediates: x509.NewCertPool()}
	for _, certificate := range shown[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := shown[0].Verify(options); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: shown, Err: err}
	}
	return nil
}

func readCertificates(caFile string) (found []*x509.Certificate, err error) {
	if der, err := os.ReadFile(caFile); err == nil {
		if certificate, err := x509.ParseCertificate(der); err == nil { // as Windows exports them
			return []*x509.Certificate{certificate}, nil
		}
	}
	text, err := readSettingFile("ca_file", caFile)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			found = append(found, certificate)
		}
	}
	if found == nil {
		return nil, errSetting("ca_file", caFile, errors.New("it holds no certificate"))
	}
	return found, nil
}

// isTLSRefusal reports whether the server sent an alert that it would send again. Package tls
// gives an alert as a failure of the network, and has no exported type for it.
func isTLSRefusal(err error) bool {
	alert, ok := errors.AsType[*net.OpError](err)
	return ok && alert.Op == "remote error" &&
		mentions(alert.Err.Error(), "handshake failure", "protocol version", "insufficient security", "certificate", "access denied", "unrecognized name")
}
