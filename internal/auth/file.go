package auth

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// accessFile is the file as written. docs/security.md describes it for users.
type accessFile struct {
	Principals []principalEntry `yaml:"principals"`
	Issuers    []issuerEntry    `yaml:"issuers"`
}

type principalEntry struct {
	Name         string   `yaml:"name"`
	Tokens       []string `yaml:"tokens"`
	Certificates []string `yaml:"certificates"`
	Grants       `yaml:",inline"`
}

type issuerEntry struct {
	URL       string      `yaml:"url"`
	Audience  string      `yaml:"audience"`
	NameClaim string      `yaml:"name_claim"`
	Rules     []ruleEntry `yaml:"rules"`
}

// A ruleEntry gives its grants to the tokens that have all its claims.
type ruleEntry struct {
	Claims map[string]string `yaml:"claims"`
	Grants `yaml:",inline"`
}

// A policy is one version of the access file, ready for look-ups. What was
// verified under it is forgotten with it.
type policy struct {
	byToken       map[digest]*Principal
	byCertificate map[string]*Principal
	issuers       map[string]*issuer // by URL
	verified      verifiedTokens
}

var (
	namePattern = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@-]{0,63}$`)
	// The YAML decoder quotes values in backticks, and unknown keys in full.
	secretPattern = regexp.MustCompile("`[^`]*`|" + tokenPrefix + `[0-9a-f]{16,}|eyJ[\w.-]{16,}`)
)

// checkName refuses a name that a principal cannot have.
func checkName(name string) error {
	if !namePattern.MatchString(name) {
		return errors.New("a principal's name is 1 to 64 letters, digits, '_', '-', '.' and '@'")
	}
	return nil
}

func parsePolicy(data []byte, sources keySources, log *slog.Logger) (*policy, error) {
	p := &policy{byToken: map[digest]*Principal{}, byCertificate: map[string]*Principal{}, issuers: map[string]*issuer{}}
	if err := p.read(data, sources, log); err != nil {
		// A token pasted in the wrong place must not go on to the log.
		return nil, errors.New(secretPattern.ReplaceAllString(err.Error(), "…"))
	}
	return p, nil
}

func (p *policy) read(data []byte, sources keySources, log *slog.Logger) error {
	var file accessFile
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); errors.Is(err, io.EOF) {
		// More likely an editor's half-done save than a wish to lock everyone out.
		return errors.New(`it is empty: write "principals: []" to admit nobody`)
	} else if err != nil {
		return err
	}
	if !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF) {
		return errors.New("it has more than one document")
	}
	names := map[string]bool{}
	for i, entry := range file.Principals {
		if err := checkName(entry.Name); err != nil {
			return fmt.Errorf("principal %d: %w", i+1, err)
		} else if names[entry.Name] {
			return fmt.Errorf("principal %q is listed twice", entry.Name)
		} else if err := p.add(entry); err != nil {
			return fmt.Errorf("principal %q: %w", entry.Name, err)
		}
		names[entry.Name] = true
	}
	for i, entry := range file.Issuers {
		issuer, err := newIssuer(entry, sources, log)
		if err != nil {
			return fmt.Errorf("issuer %d: %w", i+1, err)
		} else if p.issuers[entry.URL] != nil {
			return fmt.Errorf("issuer %s is listed twice", entry.URL)
		}
		p.issuers[entry.URL] = issuer
	}
	return nil
}

func (p *policy) add(entry principalEntry) error {
	principal := &Principal{Name: entry.Name, grants: []Grants{entry.Grants}}
	for i, hash := range entry.Tokens {
		d, ok := parseDigest(hash)
		if !ok {
			return fmt.Errorf(`token %d must be a hash, "sha256:" and 64 hex digits, as "flightsrv token" prints`, i+1)
		} else if other := p.byToken[d]; other != nil {
			return fmt.Errorf("token %d already belongs to %q", i+1, other.Name)
		}
		p.byToken[d] = principal
	}
	for _, name := range entry.Certificates {
		if name == "" {
			return errors.New("a certificate's name is empty")
		} else if other := p.byCertificate[name]; other != nil {
			return fmt.Errorf("the certificate name %q already belongs to %q", name, other.Name)
		}
		p.byCertificate[name] = principal
	}
	return entry.check()
}
