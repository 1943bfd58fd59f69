# The zkconsumer command, as one static binary.
#
#   docker build -t zkconsumer .
#   docker run --rm zkconsumer lag --zookeeper zk1:2181 --group billing
ARG BUILDER=golang:1.26
# Only BuildKit sets BUILDPLATFORM.
FROM --platform=${BUILDPLATFORM:-linux} ${BUILDER} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH \
    go build -trimpath -tags timetzdata -ldflags "-s -w -X main.version=$VERSION" -o /out/zkconsumer ./cmd/zkconsumer \
 && mkdir -m 1777 /out/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /
USER 65534:65534
ENTRYPOINT ["/zkconsumer"]
