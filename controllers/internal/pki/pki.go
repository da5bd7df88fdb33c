// Package pki makes, renews and checks a cluster's certificates. It reads no clock.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	year          = 365 * 24 * time.Hour
	authorityLife = 10 * year
	servingLife   = year
	// clockSkew lets a client whose clock is behind accept a new certificate.
	clockSkew = time.Hour
	// maxPairBytes leaves the rest of the daemons' Secret to the users.
	maxPairBytes = 48 << 10
	// maxBundleBytes bounds ca.crt, of which each user's Secret has three copies.
	maxBundleBytes = 64 << 10
)

// Pair is a certificate chain and its private key, in PEM.
type Pair struct{ Certificate, Key []byte }

func (p Pair) parse() (*x509.Certificate, crypto.Signer, error) {
	parsed, err := tls.X509KeyPair(p.Certificate, p.Key)
	if err != nil {
		return nil, nil, err
	}
	key, ok := parsed.PrivateKey.(crypto.Signer)
	if !ok {
		return nil, nil, errors.New("the private key cannot sign")
	}
	return parsed.Leaf, key, nil
}

// due is when a third of a certificate's life is left.
func due(certificate *x509.Certificate) time.Time {
	return certificate.NotAfter.Add(-certificate.NotAfter.Sub(certificate.NotBefore) / 3)
}

// Authority returns the CA to use, which is current unless that is unusable or due. A renewed CA keeps its key and
// name, so clients that hold the earlier certificate go on trusting what it signs.
func Authority(current Pair, name string, now time.Time) (Pair, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Cordwood"}, CommonName: name},
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(authorityLife),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	certificate, key, err := current.parse()
	switch {
	case err != nil || !certificate.IsCA:
		if key, err = newKey(); err != nil {
			return Pair{}, err
		}
	case now.Before(due(certificate)):
		return current, nil
	default:
		template.RawSubject, template.SubjectKeyId = certificate.RawSubject, certificate.SubjectKeyId
	}
	return sign(template, key, template, key)
}

// Serving returns the certificate to serve, which is current unless that is due, has other names or is not the
// authority's.
func Serving(current, authority Pair, names []string, now time.Time) (Pair, error) {
	issuer, issuerKey, err := authority.parse()
	if err != nil {
		return Pair{}, fmt.Errorf("read the CA: %w", err)
	}
	certificate, _, err := current.parse()
	if err == nil && now.Before(due(certificate)) && slices.Equal(certificate.DNSNames, names) && certificate.CheckSignatureFrom(issuer) == nil {
		return current, nil
	}
	key, err := newKey()
	if err != nil {
		return Pair{}, err
	}
	return sign(&x509.Certificate{
		Subject: pkix.Name{Organization: []string{"Cordwood"}, CommonName: "storaged"}, DNSNames: names,
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(servingLife),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}, BasicConstraintsValid: true,
	}, key, issuer, issuerKey)
}

func newKey() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

func sign(template *x509.Certificate, key crypto.Signer, issuer *x509.Certificate, issuerKey crypto.Signer) (Pair, error) {
	certificate, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	if err != nil {
		return Pair{}, fmt.Errorf("sign a certificate for %s: %w", template.Subject.CommonName, err)
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	return Pair{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey}),
	}, err
}

// Check reports why clients that trust ca would refuse a certificate from elsewhere for one of the names. With no
// ca, their own roots judge the issuer.
func Check(pair Pair, ca []byte, names []string, now time.Time) error {
	if len(pair.Certificate)+len(pair.Key) > maxPairBytes || len(ca) > maxBundleBytes {
		return fmt.Errorf("tls.crt and tls.key may have %d bytes together, and ca.crt %d", maxPairBytes, maxBundleBytes)
	}
	certificate, _, err := pair.parse()
	if err != nil {
		return fmt.Errorf("tls.crt and tls.key are not a pair: %w", err)
	}
	for _, name := range names {
		if certificate.VerifyHostname(strings.Replace(name, "*", "any", 1)) != nil {
			return fmt.Errorf("the certificate does not name %s", name)
		}
	}
	if now.After(certificate.NotAfter) {
		return fmt.Errorf("the certificate expired at %s", certificate.NotAfter.UTC().Format(time.RFC3339))
	}
	if certificate.NotBefore.After(now.Add(time.Minute)) {
		return fmt.Errorf("the certificate is not valid before %s", certificate.NotBefore.UTC().Format(time.RFC3339))
	}
	if len(ca) == 0 {
		return nil
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	if now.Before(certificate.NotBefore) { // the issuer's clock is a little ahead
		options.CurrentTime = certificate.NotBefore
	}
	options.Intermediates.AppendCertsFromPEM(pair.Certificate)
	if !options.Roots.AppendCertsFromPEM(ca) {
		return errors.New("ca.crt holds no certificate")
	}
	if _, err := certificate.Verify(options); err != nil {
		// The error may hold the time, which would change a status on every pass.
		if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
			return errors.New("an issuer's certificate has expired or is not valid yet")
		}
		return fmt.Errorf("ca.crt does not vouch for the certificate: %w", err)
	}
	return nil
}
