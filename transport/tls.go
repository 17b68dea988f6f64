package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"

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
	config.RootCAs = x509.NewCertPool()
	if der, err := os.ReadFile(caFile); err == nil {
		if certificate, err := x509.ParseCertificate(der); err == nil { // as Windows exports them
			config.RootCAs.AddCert(certificate)
			return config, nil
		}
	}
	text, err := readSettingFile("ca_file", caFile)
	if err != nil {
		return nil, err
	}
	if !config.RootCAs.AppendCertsFromPEM(text) {
		return nil, errSetting("ca_file", caFile, errors.New("it holds no certificate"))
	}
	return config, nil
}
