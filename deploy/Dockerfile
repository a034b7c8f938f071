# Untested: no container engine was available where this was written.
#
#   docker build -f deploy/Dockerfile -t picket .
#   docker run -p 8080:8080 -v "$PWD/rules:/etc/picket:ro" picket \
#     proxy --upstream http://app:3000 --rules /etc/picket/rules.yaml
#
# Mount the rules' directory, not the file: an editor's save replaces the file.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /picket ./cmd/picket

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /tmp /tmp
COPY --from=build /picket /picket
USER 65532:65532
# Picket listens on loopback by default, which nothing outside a container can reach.
ENV PICKET_LISTEN=:8080 PICKET_ADMIN_LISTEN=:9180
EXPOSE 8080 9180
ENTRYPOINT ["/picket"]
