# Two servers on one S3 bucket, and a trace viewer: docker compose up --build
#
# This is for trying Grebe out. It has no TLS or authentication, so its ports are
# published on loopback only. docs/security.md says what to add for a network.
name: grebe

x-server: &server
  build: .
  command: [serve]
  environment:
    GREBE_STORE: s3://grebe/tables?endpoint=http://s3:7070&path-style=true
    GREBE_LISTEN: 0.0.0.0:8815
    GREBE_HTTP: 0.0.0.0:9090
    # As clients reach them, which is from the host.
    GREBE_PEER: grpc://127.0.0.1:8815,grpc://127.0.0.1:8816
    GREBE_ALLOW_UNAUTHENTICATED: "true"
    GREBE_ALLOW_PLAINTEXT: "true"
    GREBE_ALLOW_PUBLIC_METRICS: "true"
    GREBE_MEMORY: 2GiB
    GREBE_DISK_CACHE_DIR: /cache
    GREBE_DISK_CACHE_SIZE: 2GiB
    GREBE_LOG_FORMAT: json
    GREBE_OTLP_ENDPOINT: http://jaeger:4318
    # Jaeger takes only traces.
    OTEL_METRICS_EXPORTER: none
    AWS_ACCESS_KEY_ID: grebe
    AWS_SECRET_ACCESS_KEY: not-a-secret
    AWS_REGION: us-east-1
    AWS_EC2_METADATA_DISABLED: "true"
  depends_on: [s3, jaeger]
  cap_drop: [ALL]
  # Longer than the server's --stop-timeout.
  stop_grace_period: 40s

services:
  server1:
    <<: *server
    ports: ["127.0.0.1:8815:8815", "127.0.0.1:9091:9090"]

  server2:
    <<: *server
    ports: ["127.0.0.1:8816:8815", "127.0.0.1:9092:9090"]

  s3:
    image: versity/versitygw:v1.8.0
    command: [--port, "0.0.0.0:7070", --keep-alive, --quiet, posix, /buckets]
    environment:
      ROOT_ACCESS_KEY_ID: grebe
      ROOT_SECRET_ACCESS_KEY: not-a-secret
    # Each directory is a bucket, so the mount makes one.
    volumes: ["bucket:/buckets/grebe"]

  jaeger:
    image: jaegertracing/jaeger:2.5.0
    ports: ["127.0.0.1:16686:16686"]

volumes:
  bucket:
