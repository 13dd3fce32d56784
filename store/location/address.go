package location

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// An address is a remote location taken apart.
type address struct {
	scheme, bucket, prefix string
	options                url.Values
}

var optionsOf = map[string][]string{
	"s3": {"endpoint", "region", "path-style", "oss"},
	"gs": {"endpoint", "anonymous"},
}

var errCredentials = errors.New("a store's URL must not hold credentials: give them through the environment")

// parse quotes nothing of a location in its errors.
func parse(location string) (address, error) {
	u, err := url.Parse(location)
	if err != nil || optionsOf[u.Scheme] == nil || u.Fragment != "" {
		return address{}, errors.New("a store is a directory, or a well-formed file://, s3:// or gs:// URL")
	}
	if u.User != nil {
		return address{}, errCredentials
	}
	if u.Host == "" || strings.Contains(u.Host, ":") {
		return address{}, fmt.Errorf("a store's URL starts with %s://bucket; a server's address goes in the endpoint option", u.Scheme)
	}
	options, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return address{}, errors.New("a store's options are not well-formed")
	}
	for name, values := range options {
		if known := optionsOf[u.Scheme]; !slices.Contains(known, name) || len(values) > 1 {
			return address{}, fmt.Errorf("the options of %s:// are %s, each at most once", u.Scheme, strings.Join(known, ", "))
		}
		if err := checkOption(name, values[0]); err != nil {
			return address{}, err
		}
	}
	return address{u.Scheme, u.Host, strings.Trim(u.Path, "/"), options}, nil
}

func checkOption(name, value string) error {
	switch name {
	case "region":
	case "endpoint":
		u, err := url.Parse(value)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
			return errors.New("the endpoint option is an http:// or https:// URL")
		}
		if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
			return errCredentials
		}
	default:
		if value != "true" && value != "false" {
			return fmt.Errorf("the %s option is true or false", name)
		}
	}
	return nil
}
