FROM golang:1.26-trixie AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# The last image has no shell to make directories with.
RUN go build -trimpath -o /out/flightsrv ./cmd/flightsrv && mkdir /out/empty

# DuckDB needs the C and C++ libraries.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /out/flightsrv /usr/local/bin/flightsrv
COPY --from=build --chown=65532:65532 /out/empty /data
COPY --from=build --chown=65532:65532 /out/empty /cache
# A number, so that Kubernetes can verify runAsNonRoot.
USER 65532:65532
# That is beyond loopback, so the server wants TLS and an access file, or to be told otherwise.
ENV GREBE_LISTEN=0.0.0.0:8815 GREBE_STORE=/data
EXPOSE 8815
ENTRYPOINT ["/usr/local/bin/flightsrv"]
CMD ["serve"]
