// Package chaos tests three servers on one S3 bucket, while they are killed and
// their requests fail, and checks that what clients saw is linearizable.
//
// GREBE_SOAK=10m runs it for that long.
package chaos
